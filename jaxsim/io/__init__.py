"""Files: meshes, materials, images, videos, recordings and animations. All runs on the host."""

from jaxsim.io._animation import save_animation
from jaxsim.io._cameras import load_camera, save_camera
from jaxsim.io._fabric import load_fabric, save_fabric
from jaxsim.io._fabric_tests import Curve, FabricTests, StripTest, load_fabric_tests
from jaxsim.io._gripper import GripperPath, load_gripper_path
from jaxsim.io._images import load_image, save_image
from jaxsim.io._meshes import load_mesh, save_mesh
from jaxsim.io._objects import load_objects
from jaxsim.io._patterns import load_pattern, save_pattern
from jaxsim.io._points import PointCloud, load_points
from jaxsim.io._pose import load_pose
from jaxsim.io._recording import Recording
from jaxsim.io._rigs import load_rig
from jaxsim.io._trajectory import load_trajectory, save_trajectory
from jaxsim.io._video import Video, load_video

__all__ = [
    "Curve",
    "FabricTests",
    "GripperPath",
    "PointCloud",
    "Recording",
    "StripTest",
    "Video",
    "load_camera",
    "load_fabric",
    "load_fabric_tests",
    "load_gripper_path",
    "load_image",
    "load_mesh",
    "load_objects",
    "load_pattern",
    "load_points",
    "load_pose",
    "load_rig",
    "load_trajectory",
    "load_video",
    "save_animation",
    "save_camera",
    "save_fabric",
    "save_image",
    "save_mesh",
    "save_pattern",
    "save_trajectory",
]
