#include "cpu/onednn.h"
#include "support.h"

#include <sys/mman.h>

/* ---- Sealed: its addresses lie in a range that faults, and only its kernels and transfers know
 * where the memory really is. ---- */

static const size_t reserved = (size_t)1 << 32;
static char *handed_out, *memory;
static size_t used;

static void *sealed_allocate(size_t bytes)
{
    if (!memory) {
        handed_out =
            mmap(NULL, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        memory = mmap(NULL, reserved, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    size_t start = used, span = (bytes / AD_ALIGNMENT + 1) * AD_ALIGNMENT;
    if (handed_out == MAP_FAILED || memory == MAP_FAILED || span > reserved - used)
        return NULL;
    used += span;
    return handed_out + start;
}

static void sealed_release(void *unused)
{
    (void)unused;
}

static char *unsealed(const void *address)
{
    return memory + ((const char *)address - handed_out);
}

static const char *sealed_upload(void *to, const void *from, size_t bytes)
{
    return ad_cpu()->upload(unsealed(to), from, bytes);
}

static const char *sealed_download(void *to, const void *from, size_t bytes)
{
    return ad_cpu()->download(to, unsealed(from), bytes);
}

/* Translates every word of a task that is one of our addresses. */
static void unseal_task(void *task, size_t bytes)
{
    for (char *word = task; word < (char *)task + bytes; word += sizeof(char *)) {
        char *address;
        memcpy(&address, word, sizeof address);
        if ((uintptr_t)address - (uintptr_t)handed_out < used)
            memcpy(word, &(char *){unsealed(address)}, sizeof address);
    }
}

#define SEAL(name, task, type)                                              \
    static void sealed_##type##_##name(ad_stream *stream, const task *what) \
    {                                                                       \
        task own = *what;                                                   \
        unseal_task(&own, sizeof own);                                      \
        ad_arena scratch = {ad_cpu()};                                      \
        ad_stream inner = {.scratch = &scratch};                            \
        ad_cpu()->type->name(&inner, &own);                                 \
        stream->failure = inner.failure ? inner.failure : stream->failure;  \
        ad_onednn_destroy(inner.onednn);                                    \
        ad_arena_destroy(&scratch);                                         \
    }
#define SEAL_BOTH(name, task) SEAL(name, task, f32) SEAL(name, task, f64)
AD_KERNELS(SEAL_BOTH)

#define F32_ENTRY(name, task) sealed_f32_##name,
#define F64_ENTRY(name, task) sealed_f64_##name,

const ad_device *other_device(void)
{
    if (getenv("TEST_DEVICE"))
        return ad_device_open(getenv("TEST_DEVICE"), &error);
    static const ad_kernels f32 = {AD_KERNELS(F32_ENTRY)}, f64 = {AD_KERNELS(F64_ENTRY)};
    static const ad_device device = {"sealed device",
                                     false,
                                     sealed_allocate,
                                     sealed_release,
                                     sealed_upload,
                                     sealed_download,
                                     &f32,
                                     &f64,
                                     .batch_factor = 1,
                                     .least_deferred = 1};
    return &device;
}

/* ---- Rationed ---- */

static int allocations_left;

static void *rationed_allocate(size_t bytes)
{
    return allocations_left-- > 0 ? ad_cpu()->allocate(bytes) : NULL;
}

const ad_device *rationed_device(int allowed)
{
    static ad_device device;
    device = *ad_cpu();
    device.allocate = rationed_allocate;
    allocations_left = allowed;
    return &device;
}
