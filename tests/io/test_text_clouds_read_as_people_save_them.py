"""A table of points reads like a clean one however it was saved, or the message says why not."""

import numpy as np
import pytest
from cloud_files import POINTS, load, refusal, rows

SAVED = {
    "spaces": rows(" "),
    "aligned": rows("   ", before="  "),
    "tabs": rows("\t"),
    "uneven tabs": rows("\t").replace("\t", "\t\t", 1),
    "commas": rows(","),
    "commas and spaces": rows(", "),
    "bars": rows(" | "),
    "semicolons": "x;y;z\n" + rows(";"),
    "decimal commas": rows(";", mark=","),
    "decimal commas and tabs": rows("\t", mark=","),
    "decimal commas and spaces": "x y z\n" + rows(" ", mark=","),
    "quoted": '"x","y","z"\n' + rows(",", quote='"'),
    "quoted decimal commas": rows(",", mark=",", quote='"'),
    "thousands": rows("\t").replace("1234", "1,234"),
    "continental thousands": rows(";", mark=",").replace("1234", "1.234"),
    "spaced thousands": rows(";", mark=",").replace("1234", "1\N{NO-BREAK SPACE}234"),
    "minus signs": rows(",").replace("-", "\N{MINUS SIGN}"),
    "trailing separators": "x,y,z,,\n" + rows(",", after=",,"),
    "empty first column": rows(";", before=";"),
    "blank rows": "\n,,\nx,y,z\n\n" + rows(",", after="\n , ,\n"),
    "comments": "# x is to the right\n// scan 2\n" + rows(" ", after=" # seen\n% next"),
    "title": "Scan of 3 shirts\n2024-05-01 10:00,lab 2\n\nX,Y,Z\n" + rows(","),
    "title with no header": "Exported 2024\n" + rows(" "),
    "count": "3\n" + rows(" "),
    "numpy header": "# id x y z\n" + rows(" ", before="7 "),
    "pandas": ",x,y,z\n" + rows(",", before="7,"),
    "pandas with tabs": "\tx\ty\tz\n" + rows("\t", before="7\t"),
    "pandas with no names": ",0,1,2\n" + rows(",", before="7,"),
    "pandas with no names or index": "0,1,2\n" + rows(","),
    "cloudcompare": "//X,Y,Z,R,G,B\n3\n" + rows(",", after=",255,0,0"),
    "paraview": '"id","Points:0","Points:1","Points:2"\n' + rows(",", before="7,"),
    "other names": "V1,V2,V3\n" + rows(","),
    "units": "x [m] y [m] z [m]\n" + rows(" "),
    "another order": "z,nx,x,y\n" + "".join(f"{z},9,{x},{y}\n" for x, y, z in POINTS),
    "labels": "part,x,y,z,colour\n" + rows(",", before='"arm, left 2",', after=",#ff0000"),
    "extra columns": rows(" ", after=" 255 128 0"),
    "joined": "x,y,z\n" + rows(",").replace("\n", "\nx,y,z\n", 1),
    "excel": "\ufeffsep=;\r\nx;y;z\r\n" + rows(";", mark=",", after="\r"),
    "frame number": "Frame #,x,y,z\n" + rows(",", before="7,"),
    "frame number and spaces": "Frame # x y z\n" + rows(" ", before="7 "),
    "frame number and tabs": "Frame #\t# seen\tx\ty\tz\n" + rows("\t", before="7\t1\t"),
    "marks in labels": "name,x,y,z\n" + rows(",", before="point #1,"),
    "a comment on the header": "x,y,z # left, up, back\n" + rows(","),
    "bars in first labels": "x,y,z,tag\n" + rows(",", after=",a|b").replace("5,a|b", "5,a"),
    "semicolons in all labels": "x,y,z,tag\n" + rows(",", after=",a;b"),
    "joined with labels": "x,y,z,tag\n" + rows(",", after=",a").replace("\n", "\nx,y,z,tag\n", 1),
    "doubled returns": rows(",", after="\r\r"),
    "old mac": rows(",").replace("\n", "\r"),
    "utf-16": ("x\ty\tz\n" + rows("\t")).encode("utf-16"),
    "latin-1": ("Größe\nx;y;z\n" + rows(";")).encode("latin-1"),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_points(tmp_path, form):
    cloud = load(tmp_path / "scan.csv", SAVED[form])
    assert (cloud.points.tolist(), cloud.dropped) == (POINTS, 0)


@pytest.mark.parametrize(
    "header",
    [
        "x (mm),y (mm),z (mm)",
        "x_mm,y_mm,z_mm",
        "Xmm,Ymm,Zmm",
        "posXMillimeters,posYMillimeters,posZMillimeters",
        "x,y,z\nmm,mm,mm",
        "x,y,z\n# mm,mm,mm",
        "Length Units,Millimeters\nx,y,z",
        "# all coordinates are in mm",
        "x,y,z # mm",
    ],
)
@pytest.mark.parametrize("scale", [1.0, 0.001])
def test_a_unit_in_the_header_is_applied_once(tmp_path, header, scale):
    cloud = load(tmp_path / "a.csv", f"{header}\n{rows(',')}", scale=scale)
    np.testing.assert_allclose(cloud.points, np.array(POINTS) / 1000, rtol=1e-6)


def test_a_column_of_units_is_applied(tmp_path):
    cloud = load(tmp_path / "a.csv", "x,y,z,unit\n" + rows(",", after=",mm"))
    np.testing.assert_allclose(cloud.points, np.array(POINTS) / 1000, rtol=1e-6)


@pytest.mark.parametrize("text", ["1.500 2.250 3.125\n", "1.500;0.250;3\n", "1.500,250,3\n"])
def test_three_decimals_are_no_thousands_where_nothing_suggests_it(tmp_path, text):
    assert load(tmp_path / "a.txt", text).points[0, 0] == 1.5


def test_a_scale_that_contradicts_the_header_is_refused(tmp_path):
    with refusal(tmp_path / "a.csv", "unit is 0.01 m, but scale is 0.001"):
        load(tmp_path / "a.csv", "x [cm],y [cm],z [cm]\n1,2,3\n", scale=0.001)


@pytest.mark.parametrize(
    "missing",
    ["", "NaN", "-inf", "#N/A", "NA", "-nan(ind)", "1.#QNAN", "#DIV/0!", "#NAME?", "#WERT!"],
)
@pytest.mark.parametrize("separator", [",", "\t", ", "])
def test_a_missing_number_drops_its_point(tmp_path, missing, separator):
    text = f"{missing},1,2\n{rows(',')}1,2,{missing}\n".replace(",", separator)
    cloud = load(tmp_path / "a.txt", text)
    assert (cloud.points.tolist(), cloud.dropped) == (POINTS, 2)


def test_a_row_of_units_that_gives_none_is_no_point(tmp_path):
    cloud = load(tmp_path / "a.csv", f"x,y,z\n-,-,-\n{rows(',')}")
    assert (cloud.points.tolist(), cloud.dropped) == (POINTS, 0)


def test_misses_at_the_start_do_not_shift_the_columns(tmp_path):
    cloud = load(tmp_path / "a.csv", ",,,9,9,9\n" * 300 + rows(",", after=",9,9,9"))
    assert (cloud.points.tolist(), cloud.dropped) == (POINTS, 300)


def test_one_plain_decimal_comma_settles_the_others(tmp_path):
    cloud = load(tmp_path / "a.tsv", "1,500\t2,250\t3\n0,500\t1\t2\n")
    assert cloud.points.tolist() == [[1.5, 2.25, 3], [0.5, 1, 2]]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("1\t2\t3\n1,500\t2\t3\n", 2, "'1,500' may mean 1500 or 1.5"),
        ("1,5,2,25,3,75\n", 1, "decimal commas"),
        ("1,2,25,3,75\n1,5,2,25,3\n", 1, "decimal commas"),
        ("1,2,25,3,75\n1,5,2,25,3,5\n", 2, "decimal commas"),
        ("x,y,z\n1,5,2,25,3,75\n", 2, "6 cells.*3 columns.*semicolons"),
        ("0,.5,1,2\n1,.5,1,2\n2,.5,1,2\n", 1, "may be x, or may number the rows"),
        ("x,y,z\n1,2,3\n\n1,2.o,3\n", 4, "'2.o' is not a number"),
        ("1.o,2,3\n1,2,3\n", 1, "'1.o' is not a number"),
        ("x,y,z\nO.5,1,2\n3,4,5\n", 2, "'o.5' is not a number"),
        ("x,y,z\n0.5,1;2\n3,4,5\n6,7,8\n", 2, "2 cells"),
        ("O.5,l,2\n3,4,5\n6,7,8\n", 1, "'o.5' is not a number"),
        ("x,y,z\nO.5,l,2\n3,4,5\n", 2, "'o.5' is not a number"),
        ("x [mm];y [mm];z [mm]\n125;1.500;-250\n", 2, "'1.500' may mean 1.5 or 1500"),
        ("125\t1.500\t-250\n1.375\t750\t500\n", 2, "'1.375' may mean"),
        ("x,y,z\nkm,km,km\n1,2,3\n", 1, "the unit as 'km'"),
        ("Xkm,Ykm,Zkm\n1,2,3\n", 1, "no column x, y, z"),
        ("lat,lon,alt\n1,2,3\n", 1, "no column x, y, z"),
        ("# frame no. x y z\n7 1 2 3\n", 1, "5 names, but the rows have 4"),
        (("0.5 " * 300 + "\n") * 3, 1, "3 rows of 300 numbers.*Transpose"),
        (("0.5," * 20 + "\n") * 6, 1, "Transpose"),
        ("1 2 3\n4 5 6\n7 8", 3, "2 cells.*cut short"),
        ("1,2,3\n4,5,6\n7;8;9\n", 3, "separators mixed"),
        ("5\n1 2 3\n4 5 6\n", 1, "promises 5 rows, but there are 2"),
        ("1 2\n3 4\n", 1, "needs x, y and z"),
        ("y,x,depth\n1,2,3\n", 1, "no column z"),
        ("id,east,north,height\n5,1,2,3\n", 1, "no column x, y, z"),
        ("x,y,z,X\n1,2,3,4\n", 1, "columns 1 and 4 both stand for x"),
        ("x [mm],y [mm],z [m]\n1,2,3\n", 1, "'m' and 'mm'"),
        ("Dear all,\nthe scan\nis attached.\n", 2, "not a row of 3"),
        ("1 " * 6000, 1, "12,000 characters"),
        ("1,2,3".encode("utf-16-le"), None, "not text"),
        ("x,y,z\n", None, "no valid points"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_doubts_and_faults_are_named_with_their_line(tmp_path, text, line, message):
    with refusal(tmp_path / "a.csv", message, line):
        load(tmp_path / "a.csv", text)
