#pragma once

// Marks a function that both the host and a GPU run. A constexpr function needs no mark.
#ifdef __CUDACC__
#define STATOR_HOST_DEVICE __host__ __device__
#else
#define STATOR_HOST_DEVICE
#endif
