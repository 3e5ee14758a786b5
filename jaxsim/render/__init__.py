"""A path tracer whose derivatives include the motion of outlines and shadows."""

from jaxsim.render._camera import Camera, checked_camera
from jaxsim.render._derivative import derivative_image
from jaxsim.render._guide import Guide
from jaxsim.render._image import Layers, image, layers
from jaxsim.render._learning import build_guide
from jaxsim.render._scene import (
    Conductor,
    Diffuse,
    Environment,
    Object,
    Plastic,
    PointLight,
    Scene,
    Texture,
)
from jaxsim.render._validation import checked_scene

__all__ = [
    "Camera",
    "Conductor",
    "Diffuse",
    "Environment",
    "Guide",
    "Layers",
    "Object",
    "Plastic",
    "PointLight",
    "Scene",
    "Texture",
    "build_guide",
    "checked_camera",
    "checked_scene",
    "derivative_image",
    "image",
    "layers",
]
