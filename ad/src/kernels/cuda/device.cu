/* The GPU as a device: the entry point of the module that ad_device_open loads. */
#include "launch.h"

namespace f32
{
const ad_kernels *table(bool tf32);
}
namespace f64
{
const ad_kernels *table(bool tf32);
}

static void *allocate(size_t bytes)
{
    void *memory = nullptr;
    if (cudaMalloc(&memory, bytes + 1) == cudaSuccess)
        return memory;
    (void)cudaGetLastError(); /* or the next launch would report it */
    return nullptr;
}

/* It fails only after an error that a download has reported, or will. */
static void release(void *memory)
{
    (void)cudaFree(memory);
}

static const char *upload(void *to, const void *from, size_t bytes)
{
    return failure_of(cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice));
}

static const char *download(void *to, const void *from, size_t bytes)
{
    return failure_of(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost));
}

struct owned_handle {
    cublasHandle_t handle = nullptr;

    ~owned_handle()
    {
        if (handle)
            (void)cublasDestroy(handle);
    }
};

cublasHandle_t blas_handle(ad_stream *stream)
{
    static thread_local owned_handle own;
    cublasStatus_t status = own.handle ? CUBLAS_STATUS_SUCCESS : cublasCreate(&own.handle);
    if (status != CUBLAS_STATUS_SUCCESS) {
        own.handle = nullptr;
        note(stream, cublasGetStatusString(status));
    }
    return own.handle;
}

extern "C" __attribute__((visibility("default"))) const ad_device *
ad_cuda_device(bool tf32, const char **failure)
{
    const int64_t batch_factor = 64, least_deferred = 1; /* fusing saves launches at any size */
    static const ad_device devices[] = {
        {"GPU", false, allocate, release, upload, download, f32::table(false), f64::table(false),
         batch_factor, least_deferred},
        {"GPU", false, allocate, release, upload, download, f32::table(true), f64::table(false),
         batch_factor, least_deferred}};
    int count = 0;
    *failure = failure_of(cudaGetDeviceCount(&count));

    return *failure ? nullptr : &devices[tf32];
}
