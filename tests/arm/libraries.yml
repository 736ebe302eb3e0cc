name: cofactor-arm-libraries
channels:
  - conda-forge
dependencies:
  - libabseil
  - libhwy
  - openblas=*=*pthreads*
