"""What can be wrong with a video, before anything is simulated."""

import numpy as np

from jaxsim import _checks, io
from jaxsim._checks import Numbers
from jaxsim.fitting._observations.base import FEWEST_FRAMES
from jaxsim.fitting._simulators.schedule import check_length


def checked_video(video: io.Video) -> io.Video:
    _checks.expect("video", video, io.Video, "io.Video(frames, camera, times), or io.load_video")
    if len(video.frames) < FEWEST_FRAMES:
        raise ValueError(
            f"A fit needs at least {FEWEST_FRAMES} frames, but the video has {len(video.frames)}."
        )
    video = video.checked()
    check_length("frames", video.times)
    if all(np.array_equal(frame, video.frames[0]) for frame in video.frames[1:]):
        raise ValueError("Every frame of the video is the same, so it shows no motion to fit.")
    return video


def check_in_view(video: io.Video, positions: Numbers) -> None:
    """Of a checked video, whose first frame should show a cloth at about these positions."""
    assert isinstance(video.camera, tuple)
    camera = video.camera[0]
    pixels = np.asarray(camera.project(positions))
    if not ((pixels >= 0) & (pixels <= (camera.width, camera.height))).all(axis=1).any():
        raise ValueError(
            "The cloth starts outside the camera's view. Check the mesh's units, and that the "
            "extrinsics lead from the world to the camera, in metres and with y up in the world."
        )


def check_masks(video: io.Video) -> None:
    """Refuse masks that mark nothing, or that mark the background."""
    masks = video.frames if video.frames.ndim == 3 else video.masks
    if masks is None:
        return
    if not (masks[0] > 0.5).any():
        raise ValueError("The first mask is empty. Start the video where the cloth is in view.")
    border = np.r_[masks[0, 0], masks[0, -1], masks[0, :, 0], masks[0, :, -1]]
    if border.mean() > 0.9 and masks[0].mean() < border.mean() - 0.005:
        raise ValueError(
            "The first mask is white around its border and black within, so it seems to mark the "
            "background. Invert the masks: the cloth is to be white."
        )
