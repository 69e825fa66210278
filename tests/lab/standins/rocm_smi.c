#include "machine.h"

#include <rocm_smi/rocm_smi.h>

#ifndef PARTITION_SHIFT
#define PARTITION_SHIFT 28
#endif

rsmi_status_t rsmi_init(uint64_t flags) { AT_START; return flags ? RSMI_STATUS_INVALID_ARGS : RSMI_STATUS_SUCCESS; }
rsmi_status_t rsmi_shut_down(void) { return RSMI_STATUS_SUCCESS; }
rsmi_status_t rsmi_num_monitor_devices(uint32_t *count) { *count = GPU_COUNT; return RSMI_STATUS_SUCCESS; }

rsmi_status_t rsmi_status_string(rsmi_status_t status, const char **text) {
    *text = "simulated failure";
    return RSMI_STATUS_SUCCESS;
}

rsmi_status_t rsmi_dev_pci_id_get(uint32_t index, uint64_t *id) {
    if (index == 2) { AT_THIRD; }
    *id = (uint64_t)gpus[index].domain << 32 | gpus[index].partition << PARTITION_SHIFT | gpus[index].location;
    return RSMI_STATUS_SUCCESS;
}
