// The frame of a translated kernel. program.py fills the gaps that are marked with angle brackets.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;  typedef uint16_t u16;  typedef uint32_t u32;  typedef uint64_t u64;
typedef int8_t s8;   typedef int16_t s16;   typedef int32_t s32;   typedef int64_t s64;
#define INLINE static inline __attribute__((always_inline))

// From device.c.
void fault(const char* what, u64 value) __attribute__((noreturn));
void check_access(u64 address, u64 size, u64 bounds[2]);

// <SIZES>
// <VARIABLES>
static _Alignas(16) u8 shared[SHARED_SIZE + 1];
static u32 grid_size[3], block_size[3], block[3];
static u64 last_bounds[ACCESSES + 1][2];  // for each access in the code, the allocation that it was last in

#define FLOAT(n, stored, computed)                                                           \
    INLINE computed as_f##n(u64 bits) { return (union { u##n u; stored f; }){.u = bits}.f; } \
    INLINE u64 bits_f##n(computed value) { return (union { u##n u; stored f; }){.f = value}.u; }
FLOAT(16, _Float16, float)
FLOAT(32, float, float)
FLOAT(64, double, double)

INLINE float fma_rounding_down(double a, double b, double c) {
    float nearest = a * b + c;
    return nearest > a * b + c ? nextafterf(nearest, -INFINITY) : nearest;
}

INLINE u64 insert_bits(u64 field, u64 into, u8 start, u8 length) {
    u64 mask = ((1ull << length) - 1) << start;
    return into & ~mask | field << start & mask;
}

INLINE u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (int i = 0; i < 4; ++i) {
        u32 selector = selectors >> 4 * i, byte = ((u64)high << 32 | low) >> 8 * (selector & 7) & 255;
        result |= (selector & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
    }
    return result;
}

INLINE u64 aligned(u64 address, u64 size) {
    if (address % size) fault("misaligned", address);
    return address;
}

INLINE u64 in_shared(u32 offset, u64 size) {
    if (offset + size > SHARED_SIZE) fault("out of shared memory's bounds", offset);
    return (u64)shared + aligned(offset, size);
}

INLINE u64 in_global(u64 address, u64 size, u64 bounds[2]) {
    if (address < bounds[0] || address + size > bounds[1]) check_access(address, size, bounds);
    return aligned(address, size);
}

// Where a thread stands. Each stop in the code adds a number of its own.
enum { DONE = -1, START = 0, BLOCK_STOP = 1, WARP_STOP = 1 << 20 };

typedef struct {
    u32 position[3], index;
    int stop;
    u64 posted;  // what it shows to its warp
    // <THREAD'S OWN>
} Thread;

// Goes on from `stop` to the next one.
static int advance(Thread* restrict self, int stop) {
    // <BODY>
    return DONE;
}

// Until each thread is done or waits for its block.
static void advance_warp(Thread* first, Thread* end) {
    for (int least = START, exchanging = 1; exchanging; least = WARP_STOP) {
        exchanging = 0;
        for (Thread* thread = first; thread < end; ++thread)
            if (thread->stop >= least) exchanging |= (thread->stop = advance(thread, thread->stop)) >= WARP_STOP;
    }
}

// Each thread runs alone from barrier to barrier, and shared memory starts as NaNs, so a missing barrier shows.
static void run_block(Thread* threads, int count) {
    memset(shared, 255, SHARED_SIZE);
    for (int i = 0; i < count; ++i) threads[i].stop = START;
    for (int barrier = START; barrier != DONE;) {
        for (int first = (count - 1) / 32 * 32; first >= 0; first -= 32)
            advance_warp(threads + first, threads + (first + 32 < count ? first + 32 : count));
        barrier = DONE;
        for (int i = 0; i < count; ++i) {
            if (threads[i].stop == DONE) continue;
            if (barrier != DONE && barrier != threads[i].stop) fault("threads wait at different barriers", i);
            barrier = threads[i].stop;
        }
    }
}

// `dimensions` are the grid's three and the block's three.
void launch(u32* dimensions, void** arguments) {
    static Thread threads[1024];
    // <PARAMETERS>
    memset(last_bounds, 0, sizeof last_bounds);
    memcpy(grid_size, dimensions, sizeof grid_size);
    memcpy(block_size, dimensions + 3, sizeof block_size);
    u32 count = 0;
    for (u32 z = 0; z < block_size[2]; ++z)
        for (u32 y = 0; y < block_size[1]; ++y)
            for (u32 x = 0; x < block_size[0]; ++x, ++count) {
                memcpy(threads[count].position, (u32[]){x, y, z}, sizeof threads[count].position);
                threads[count].index = count;
            }
    if (count > MOST_THREADS) fault("more threads than the kernel's bound", count);
    for (block[2] = 0; block[2] < grid_size[2]; ++block[2])
        for (block[1] = 0; block[1] < grid_size[1]; ++block[1])
            for (block[0] = 0; block[0] < grid_size[0]; ++block[0]) run_block(threads, count);
}
