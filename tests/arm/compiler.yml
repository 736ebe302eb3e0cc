name: cofactor-arm-compiler
channels:
  - conda-forge
dependencies:
  - gxx_linux-aarch64=14
