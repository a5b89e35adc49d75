from . import quantization as quantization
from . import quantum as quantum
from .backends.hls.options import HlsOptions as HlsOptions
from .catalyst.openqasm import load_openqasm as load_openqasm
from .driver.compiler import compile as compile
from .driver.program import Program as Program
from .driver.user_passes import PassPlugin as PassPlugin
from .errors import BarejaxError as BarejaxError
from .errors import BarejaxWarning as BarejaxWarning
from .errors import CompileError as CompileError
from .errors import RunError as RunError
from .frontends.c_functions import c_function as c_function
from .frontends.importers import load_model as load_model
from .frontends.onnx import load_onnx as load_onnx
from .frontends.python import autograph as autograph
from .frontends.tflite import load_tflite as load_tflite
from .transforms.int8.post_training import quantize as quantize

__version__: str
