"""Point CuPy at the simulated driver and at g++."""

import ctypes
import json
import types
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_bool, c_char_p, c_size_t, c_void_p, py_object
from functools import wraps

from simulated_gpu.building import SANITIZES_ALL, CompileError, build_kernel
from simulated_gpu.controls import driver

set_capsule = PYFUNCTYPE(ctypes.c_int, py_object, c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


def connect_cupy(cupy):
    from simulated_gpu import arguments, libraries

    compile_with_gxx(cupy.cuda.compiler)
    arguments.check_raw_kernels()
    libraries.replace_thrust()
    libraries.replace_cublas()
    cupy.empty, cupy.empty_like = spoiling(cupy.empty), spoiling(cupy.empty_like)
    if SANITIZES_ALL:
        cupy.cuda.set_allocator(None)  # An overrun within a pool would not show.


def redirect_calls(bindings):
    """CuPy takes its CUDA functions from the tables that cuda.bindings exports to Cython."""
    for name, capsule in bindings.__pyx_capi__.items():
        if hasattr(driver(), name):
            set_capsule(capsule, getattr(driver(), name))


def compile_with_gxx(compiler):
    """A module's "binary" becomes its source and options, and each kernel is compiled on request.

    `compile_using_nvrtc`, which only a caller who wants a real binary uses, still gives one.
    """

    def pack(source, options, arch, filename, name_expressions, *_):
        return json.dumps([source, options]).encode(), {n: n for n in name_expressions or ()}

    real = compiler.compile_using_nvrtc
    compiler.compile_using_nvrtc = types.FunctionType(
        real.__code__, dict(vars(compiler)), argdefs=real.__defaults__
    )
    compiler._compile_using_nvrtc_no_warning = pack
    compiler._preprocess = lambda *_: ""  # It only tells compilers apart in the disk cache.
    hook = c_void_p.in_dll(driver(), "compile_kernel")
    hook.value = ctypes.cast(compile_kernel, c_void_p).value


@CFUNCTYPE(c_bool, c_char_p, c_char_p, c_void_p, c_size_t)
def compile_kernel(image, name, reply, reply_size):
    import cupy

    try:
        text, succeeded = build_kernel(name.decode(), *json.loads(image), cupy.__version__), True
    except CompileError as error:
        text, succeeded = error, False
    encoded = str(text).encode("ascii", "replace")[: reply_size - 1]
    (ctypes.c_char * reply_size).from_address(reply).value = encoded
    return succeeded


def spoiling(create):
    """CuPy's pool hands out memory as it was left, which is too often the right answer."""
    import cupy

    @wraps(create)
    def create_spoiled(*arguments, **options):
        array = create(*arguments, **options)
        stream = c_void_p(cupy.cuda.get_current_stream().ptr)
        driver().spoil(c_void_p(array.data.ptr), c_size_t(array.nbytes), stream)
        return array

    return create_spoiled
