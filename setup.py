"""Package metadata, and the build step that bundles Chainer.

Chainer 7.8.1 has only an sdist, whose own setup.py needs an old setuptools, so it cannot be an
ordinary dependency. It is built here, patched for today's NumPy and CuPy, and put into our wheel.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

CHAINER = "chainer==7.8.1 --hash=sha256:179f06176f8d7a42385bc7811956db04e68213cfe30f5081491b9e2b6ff70de8"
BUNDLED = ("chainer", "chainermn", "chainerx")
CAFFE = "chainer/links/caffe/protobuf3/caffe_pb2.py"

# (file, old text, new text)
PATCHES = (
    # NumPy 2 has no sctypes.
    ("chainer/functions/array/as_strided.py", "np.sctypes['int']", "(np.int8, np.int16, np.int32, np.int64)"),
    ("chainer/functions/array/as_strided.py", "np.sctypes['float']", "(np.float16, np.float32, np.float64)"),
    # These two checks need numpy.distutils and pkg_resources, and warn of faults that are long gone.
    ("chainer/_environment_check.py", "import numpy.distutils.system_info\nimport pkg_resources\n", ""),
    ("chainer/_environment_check.py", "    _check_osx_numpy_backend()\n    _check_optional_dependencies()\n", ""),
    # gradient_check imports these modules, but never calls the functions that use pkg_resources.
    ("chainer/testing/helper.py", "import pkg_resources\n", ""),
    ("chainer/testing/helper.py", "    ws = pkg_resources", "    import pkg_resources\n    ws = pkg_resources"),
    ("chainer/testing/doctest_helper.py", "import pkg_resources\n", ""),
    ("chainer/testing/doctest_helper.py", "    ws = pkg_resources", "    import pkg_resources\n    ws = pkg_resources"),
    # CuPy 14 has no cuDNN module, so Chainer's advice to reinstall it is wrong. stair_core.nn binds cuDNN itself.
    ("chainer/backends/cuda.py", "os.environ.get('CHAINER_CUDNN', '1')", "os.environ.get('CHAINER_CUDNN', '0')"),
    # CuPy 14 no longer declares `half` for the kernels that pack gradients.
    (
        "chainermn/communicators/_memory_utility.py",
        "#include <cupy/carray.cuh>\n",
        "#include <cupy/carray.cuh>\n#include <cuda_fp16.h>\n",
    ),
    # Today's protobuf builds the Caffe classes from the serialized descriptor, so the rest of the file is quoted out.
    (
        CAFFE,
        "DESCRIPTOR = _descriptor.FileDescriptor(\n  name='caffe.proto',\n  package='caffe',\n  syntax='proto2',\n"
        "  serialized_pb=",
        "from google.protobuf.internal import builder\nDESCRIPTOR = _sym_db.pool.AddSerializedFile(",
    ),
    (
        CAFFE,
        "_sym_db.RegisterFileDescriptor(DESCRIPTOR)\n",
        "builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())\n"
        'builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())\nr"""',
    ),
    (CAFFE, "# @@protoc_insertion_point(module_scope)", '"""'),
)


def bundle_chainer(destination: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        requirements, built = Path(scratch, "requirements.txt"), Path(scratch, "built")
        requirements.write_text(CHAINER)
        options = ["--no-build-isolation", "--no-deps", "--no-compile", "--target", built, "-r", requirements]
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *options], check=True)
        for name, old, new in PATCHES:
            source = (built / name).read_text(encoding="utf-8")
            if old not in source:
                raise RuntimeError(f"the patch to {name} no longer applies: {old!r} is not there")
            (built / name).write_text(source.replace(old, new), encoding="utf-8")
        licence = next(built.glob("chainer-*.dist-info/**/LICENSE"))
        for package in BUNDLED:
            shutil.copytree(built / package, destination / package, dirs_exist_ok=True)
            shutil.copy(licence, destination / package)


class BuildWithChainer(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from build_lib; install_lib is that wheel's own root.
        root = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        bundle_chainer(Path(root))


CUDA_PARTS = "cuda-toolkit[cccl,cublas,cudart,curand,nvrtc]"

setup(
    name="stair-actions",
    version="0.2.0",
    description="The STAIR Actions paper's video action recognisers in Chainer, with TV-L1 and Brox optical flow",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11,<3.14",
    packages=find_packages(include=["stair*", "flow*", "lrcn*", "two_stream*", "resnet3d*"]),
    package_data={"": ["*.csv", "*.json", "*.toml", "*.html", "*.sql"], "stair.building.web": ["static/**/*"]},
    cmdclass={"build_py": BuildWithChainer},
    entry_points={"console_scripts": ["stair = stair.cli:main"]},
    install_requires=[
        "av>=18,<19",  # 19 has no wheel for Python 3.11, and opens files with other arguments
        "click>=8.2",
        "filelock",
        "flask>=3.1",
        "fonttools",
        "google-crc32c",
        "huggingface_hub",
        "jinja2",
        "koreanize-matplotlib",  # for its font
        "matplotlib>=3.10",
        "matplotlib-fontja",
        "msgspec",
        "numba>=0.61",
        "numpy>=2",
        "onnx",
        "opencv-contrib-python-headless>=4.10",
        "pillow>=10",
        "platformdirs",
        "pooch",
        "safetensors",
        "scipy",
        "sentencepiece",
        "simplejpeg>=1.8",
        "tabulate[widechars]",
        "threadpoolctl",
        "tqdm",
        "waitress>=3",
        # Chainer's own.
        "protobuf",
        "six",
        "typing_extensions",
    ],
    extras_require={
        # cuDNN 9.11 dropped the paper's GTX 1080 Ti; cuDNN 10 may drop the convolution API that we call.
        "cuda12": ["cupy-cuda12x>=14,<15", f"{CUDA_PARTS}==12.*", "nvidia-cudnn-cu12>=9,<9.11", "nvidia-nccl-cu12"],
        "cuda13": ["cupy-cuda13x>=14,<15", f"{CUDA_PARTS}==13.*", "nvidia-cudnn-cu13>=9,<10", "nvidia-nccl-cu13"],
        "mpi": ["mpi4py>=4.1", "mpich"],
        "torch": ["torch>=2.6"],
        "notebooks": ["ipykernel", "notebook"],
        "dev": [
            "build",
            "coverage>=7.10",
            "hypothesis",
            "import-linter",
            "ipykernel",
            "markdown-it-py",
            "ml_dtypes",
            "mypy",
            "nbclient",
            "onnxruntime",
            "playwright",
            "psutil",
            "pytest",
            "pytest-timeout",
            "pytest-xdist",
            "ruff",
            "scikit-learn>=1.5",
            "tensorboard",
        ],
        # What tests and benchmarks compare with. PyPI's PyTorch brings CUDA 13, and so cannot go with cuda12.
        "peers": ["torch==2.13.0", "transformers"],
    },
)
