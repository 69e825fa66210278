#include <hsa/hsa_ext_amd.h>

#include "machine.h"

#ifndef GRID
#define GRID UINT32_MAX
#endif

/* A handle is the agent's position plus the process id: like a real one, it is new each time. */
static uint64_t position(hsa_agent_t agent) { return agent.handle - getpid(); }

size_t last_size; /* How much the last answer wrote, for a test to hold against the probe's buffer. */
#define ANSWER(type, ...) \
    { type answer = __VA_ARGS__; memcpy(value, &answer, last_size = sizeof answer); return HSA_STATUS_SUCCESS; }

typedef char name_t[64];
typedef uint16_t dim16_t[3];

hsa_status_t hsa_init(void) { AT_START; return HSA_STATUS_SUCCESS; }
hsa_status_t hsa_shut_down(void) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_status_string(hsa_status_t status, const char **text) {
    *text = "HSA_STATUS_ERROR: A generic error has occurred.";
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    size_t count = CPUS + (getenv("ROCR_VISIBLE_DEVICES") ? 1 : GPU_COUNT);
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (size_t i = 0; i < count && !status; i++) status = visit((hsa_agent_t){i + getpid()}, data);
    return status;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    if (position(agent) < CPUS) switch ((int)attribute) {
        case HSA_AGENT_INFO_DEVICE: ANSWER(hsa_device_type_t, HSA_DEVICE_TYPE_CPU)
        case HSA_AGENT_INFO_NAME: ANSWER(name_t, "Simulated CPU")
        case HSA_AGENT_INFO_NODE: ANSWER(uint32_t, position(agent))
        case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: ANSWER(uint32_t, position(agent))
        default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    const struct gpu *gpu = &gpus[position(agent) - CPUS];
    if (gpu == &gpus[2]) { AT_THIRD; }
    switch ((int)attribute) {
        case HSA_AGENT_INFO_DEVICE: ANSWER(hsa_device_type_t, HSA_DEVICE_TYPE_GPU)
        case HSA_AGENT_INFO_NAME: ANSWER(name_t, "gfx942")
        case HSA_AGENT_INFO_WAVEFRONT_SIZE: ANSWER(uint32_t, 64)
        case HSA_AGENT_INFO_WORKGROUP_MAX_DIM: ANSWER(dim16_t, {1024, 1023, 1022})
        case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: ANSWER(uint32_t, 1024)
        case HSA_AGENT_INFO_GRID_MAX_DIM: ANSWER(hsa_dim3_t, {GRID, 65535, 65534})
        case HSA_AGENT_INFO_GRID_MAX_SIZE: ANSWER(uint32_t, GRID)
        case HSA_AGENT_INFO_QUEUE_MAX_SIZE: ANSWER(uint32_t, 131072)
        case HSA_AGENT_INFO_VERSION_MAJOR: ANSWER(uint16_t, 1)
        case HSA_AGENT_INFO_VERSION_MINOR: ANSWER(uint16_t, 14)
        case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: ANSWER(uint32_t, gpu->node)
#ifdef ONE_LOCATION /* Only the node id then tells partitions apart. */
        case HSA_AMD_AGENT_INFO_BDFID: ANSWER(uint32_t, gpu->location)
#else
        case HSA_AMD_AGENT_INFO_BDFID: ANSWER(uint32_t, gpu->location | gpu->partition)
#endif
        case HSA_AMD_AGENT_INFO_DOMAIN: ANSWER(uint32_t, gpu->domain)
        case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: ANSWER(uint32_t, gpu->compute_units)
        case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: ANSWER(uint32_t, 32)
        case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU: ANSWER(uint32_t, 4)
        default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

#ifndef HOST_BYTES
#define HOST_BYTES (1UL << 40)
#endif
#ifndef AT_POOLS
#define AT_POOLS
#endif
#define FLAG(name) HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_##name
#define CPU_POOLS 3

/* A pool's handle is its position here. A CPU agent has the first three, and a GPU agent the others. */
static const struct pool { hsa_amd_segment_t segment; uint32_t flags; size_t size; } pools[] = {
    {HSA_AMD_SEGMENT_GLOBAL, FLAG(FINE_GRAINED), HOST_BYTES},
    {HSA_AMD_SEGMENT_GLOBAL, FLAG(FINE_GRAINED) | FLAG(KERNARG_INIT), HOST_BYTES},
    {HSA_AMD_SEGMENT_GLOBAL, FLAG(COARSE_GRAINED), HOST_BYTES},
    {HSA_AMD_SEGMENT_GLOBAL, FLAG(COARSE_GRAINED), 1UL << 37},
#ifdef EXTENDED_POOL /* Later headers name this flag EXTENDED_SCOPE_FINE_GRAINED. */
    {HSA_AMD_SEGMENT_GLOBAL, 8, 1UL << 37},
#endif
    {HSA_AMD_SEGMENT_GROUP, UINT32_MAX, 65536}, /* The flags are undefined outside the global segment. */
};

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
    AT_POOLS;
    for (size_t i = 0; i < sizeof pools / sizeof *pools; i++)
        if ((i < CPU_POOLS) == (position(agent) < CPUS)) visit((hsa_amd_memory_pool_t){i}, data);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(
    hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute, void *value) {
    switch (attribute) {
        case HSA_AMD_MEMORY_POOL_INFO_SEGMENT: ANSWER(hsa_amd_segment_t, pools[pool.handle].segment)
        case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: ANSWER(uint32_t, pools[pool.handle].flags)
        case HSA_AMD_MEMORY_POOL_INFO_SIZE: ANSWER(size_t, pools[pool.handle].size)
        default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}
