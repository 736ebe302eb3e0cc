name: cofactor
channels:
  - conda-forge
dependencies:
  # Build
  - gxx_linux-64=14
  - cmake>=3.28
  - ninja
  - ccache
  # Libraries
  - libonnx=1.22
  - libabseil
  - libprotobuf
  - eigen=5
  - libhwy=1.4
  - xbyak>=7
  - openblas=0.3.*=*pthreads*
  - libzip>=1.11
  - cli11>=2.4
  - nlohmann_json>=3.11
  - onnxruntime-cpp=1.24.*=*cpu*  # only its C header
  - ceres-solver=2.2=cpu*  # a rival in the benchmark
  # The Python package
  - python=3.11
  - nanobind>=2.4
  - dlpack
  - scikit-build-core>=0.11
  # Tests
  - gtest>=1.15
  - gmock>=1.15
  - rapidcheck
  - onnx=1.22
  - numpy>=2
  - pytest>=8
  # Formatters and linters
  - clang-tools=22
  - clang=22
  - ruff=0.16
  - mypy=2
