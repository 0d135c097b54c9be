# The peers that `./dev bench` calls from C++. It installs them in build/peers/env.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.9.1=cpu_mkl*
  - onnxruntime-cpp=1.24.2=*_cpu
