// A stand-in for libcuda that runs shaders/cuda/*.cu on the CPU. Blocks run one after another, and
// a block's threads are fibers that take turns from one __syncthreads to the next.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

// The part of the CUDA language that the kernels use.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

using std::max;
using std::min;

struct Index {
    unsigned x, y, z;
};
struct float4 {
    float x, y, z, w;
};

static Index threadIdx, blockIdx, blockDim;

static float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
static void atomicAdd(float *sum, float value) { *sum += value; }
template <class T>
static T __ldg(const T *address) { return *address; }
static void __syncthreads();

#include "../../../shaders/cuda/conv.cu"
#include "../../../shaders/cuda/roi.cu"

// Blocks.

namespace {

constexpr unsigned MOST_THREADS = 1024;

struct Fiber {
    ucontext_t context;
    bool done;
    alignas(16) char stack[1 << 15];
};

Fiber fibers[MOST_THREADS];
ucontext_t scheduler;
std::function<void()> kernel;
bool on_fibers, barriers_diverged;

void fiber_main() {
    kernel();
    fibers[threadIdx.x].done = true;
}

// Runs a thread to its next barrier, and returns whether it ended instead.
bool resume(unsigned thread, bool is_new) {
    Fiber &fiber = fibers[thread];
    if (is_new) {
        getcontext(&fiber.context);
        fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
        fiber.context.uc_link = &scheduler;
        fiber.done = false;
        makecontext(&fiber.context, fiber_main, 0);
    }
    threadIdx.x = thread;
    swapcontext(&scheduler, &fiber.context);
    return fiber.done;
}

// Every other block runs its threads backwards, so that a missing barrier shows in either order.
void run_block(bool backwards) {
    const auto thread = [&](unsigned turn) { return backwards ? blockDim.x - 1 - turn : turn; };
    on_fibers = true;
    for (bool is_new = true, done = false; !done && !barriers_diverged; is_new = false) {
        done = resume(thread(0), is_new);
        // If one thread meets no barrier then none may, and the rest need no fibers.
        on_fibers = !(is_new && done);
        for (unsigned turn = 1; turn < blockDim.x; ++turn) {
            if (on_fibers) {
                barriers_diverged |= resume(thread(turn), is_new) != done;
            } else {
                threadIdx.x = thread(turn);
                kernel();
            }
        }
    }
}

}  // namespace

static void __syncthreads() {
    if (on_fibers) {
        swapcontext(&fibers[threadIdx.x].context, &scheduler);
    } else {
        barriers_diverged = true;
    }
}

// The driver's API, as far as testkit/src/cuda/driver.rs uses it, and as strict as the real one.

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_FOUND = 500, LAUNCH_FAILED = 719 };

struct Function {
    void *code;
    bool is_roi;
};

std::mutex driver;
thread_local void *current_context;
// The size of the allocation at each address.
std::map<char *, size_t> allocations;
const size_t PAGE = sysconf(_SC_PAGESIZE);

size_t whole_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

bool holds(char *address, size_t bytes) {
    const std::lock_guard lock(driver);
    const auto found = allocations.find(address);
    return found != allocations.end() && bytes <= found->second;
}

}  // namespace

#ifndef DEVICE_NAME
#define DEVICE_NAME "CPU shim"
#endif

extern "C" {

int cuInit(unsigned) { return SUCCESS; }
int cuGetErrorString(int, const char **text) { return *text = "refused by the CPU shim", SUCCESS; }
int cuDeviceGetCount(int *count) { return *count = 1, SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal == 0 ? SUCCESS : INVALID_VALUE; }
int cuDeviceGetName(char *name, int size, int) { return snprintf(name, size, "%s", DEVICE_NAME), SUCCESS; }
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &driver, SUCCESS; }
int cuCtxSetCurrent(void *context) { return current_context = context, SUCCESS; }
int cuCtxSynchronize() { return current_context ? SUCCESS : INVALID_CONTEXT; }

int cuDeviceGetAttribute(int *value, int attribute, int) {
    // Multiprocessors, then the PCI bus, device and domain.
    static const std::map<int, int> values = {{16, 4}, {33, 0x3b}, {34, 2}, {50, 1}};
    return values.count(attribute) ? (*value = values.at(attribute), SUCCESS) : INVALID_VALUE;
}

// An allocation ends at a page that faults, and follows NaNs that follow another such page.
int cuMemAlloc_v2(char **address, size_t bytes) {
    if (!current_context) return INVALID_CONTEXT;
    if (bytes == 0) return INVALID_VALUE;
    const size_t usable = whole_pages(bytes);
    char *start = (char *)mmap(nullptr, usable + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + PAGE, usable, PROT_READ | PROT_WRITE)) return OUT_OF_MEMORY;
    memset(start + PAGE, 0xff, usable);
    *address = start + PAGE + usable - bytes;
    const std::lock_guard lock(driver);
    allocations[*address] = bytes;
    return SUCCESS;
}

int cuMemFree_v2(char *address) {
    const std::lock_guard lock(driver);
    const auto entry = allocations.extract(address);
    if (!entry) return INVALID_VALUE;
    const size_t usable = whole_pages(entry.mapped());
    munmap(address + entry.mapped() - usable - PAGE, usable + 2 * PAGE);
    return SUCCESS;
}

int cuMemsetD8Async(char *address, unsigned char byte, size_t bytes, void *) {
    return holds(address, bytes) ? (memset(address, byte, bytes), SUCCESS) : INVALID_VALUE;
}

int cuMemcpyHtoD_v2(char *device, const void *host, size_t bytes) {
    return holds(device, bytes) ? (memcpy(device, host, bytes), SUCCESS) : INVALID_VALUE;
}

int cuMemcpyDtoH_v2(void *host, char *device, size_t bytes) {
    return holds(device, bytes) ? (memcpy(host, device, bytes), SUCCESS) : INVALID_VALUE;
}

int cuModuleLoadData(std::string **module, const char *ptx) {
    return current_context ? (*module = new std::string(ptx), SUCCESS) : INVALID_CONTEXT;
}

// The PTX is not run, but it must have the kernel, with an argument of the same size.
int cuModuleGetFunction(Function **function, const std::string *ptx, const char *name) {
    Dl_info self;
    dladdr((void *)&driver, &self);
    void *code = dlsym(dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD), name);
    const bool is_roi = strncmp(name, "roi", 3) == 0;
    const std::string argument = name + ("_param_0[" + std::to_string(is_roi ? sizeof(Roi) : sizeof(Conv)) + "]");
    if (!code || ptx->find(" " + argument) == std::string::npos) return NOT_FOUND;
    *function = new Function{code, is_roi};
    return SUCCESS;
}

int cuLaunchKernel(const Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned, void *, void **arguments, void **) {
    if (!current_context) return INVALID_CONTEXT;
    const bool grid_fits = grid_x - 1 < INT32_MAX && grid_y - 1 < 65535 && grid_z - 1 < 65535;
    if (!grid_fits || threads - 1 >= MOST_THREADS || block_y != 1 || block_z != 1) return INVALID_VALUE;
    const std::lock_guard lock(driver);
    kernel = [&] {
        if (function->is_roi) return ((void (*)(Roi))function->code)(*(Roi *)arguments[0]);
        ((void (*)(Conv))function->code)(*(Conv *)arguments[0]);
    };
    blockDim = {threads, 1, 1}, barriers_diverged = false;
    for (uint64_t block = 0; block < (uint64_t)grid_x * grid_y * grid_z; ++block) {
        blockIdx = {unsigned(block % grid_x), unsigned(block / grid_x % grid_y), unsigned(block / grid_x / grid_y)};
        run_block(block % 2);
    }
    return barriers_diverged ? LAUNCH_FAILED : SUCCESS;
}

}  // extern "C"
