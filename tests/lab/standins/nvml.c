/* Answers from the table in LIBRARY.txt, whose lines are: device, key, status and value, parted by tabs.
 * What is not in the table is not supported. The key "*" gives a status for all of a device's calls. */
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { HANG = -1, CRASH = -2 };
struct nvmlDevice_st { char name[64]; };
static struct row { struct nvmlDevice_st device; char key[64], value[128]; int status; } rows[8192];
static size_t row_count;
static struct nvmlDevice_st system_device = {"system"};

__attribute__((constructor)) static void load(void) {
    Dl_info self;
    char path[4096], line[512];
    dladdr(rows, &self);
    snprintf(path, sizeof path, "%s.txt", self.dli_fname);
    FILE *table = fopen(path, "r");
    for (; fgets(line, sizeof line, table); row_count++) {
        struct row *row = &rows[row_count];
        sscanf(line, "%63[^\t]\t%63[^\t]\t%d\t%127[^\n]", row->device.name, row->key, &row->status, row->value);
    }
}

static struct row *find(const char *device, const char *key) {
    for (size_t i = 0; i < row_count; i++)
        if (!strcasecmp(rows[i].device.name, device) && (!strcmp(rows[i].key, key) || !strcmp(rows[i].key, "*"))) {
            while (rows[i].status == HANG) pause();
            if (rows[i].status == CRASH) raise(SIGSEGV);
            return &rows[i];
        }
    return NULL;
}

static const char *numbered(char *buffer, const char *key, unsigned number) {
    sprintf(buffer, "%s%u", key, number);
    return buffer;
}

#define NUMBERED(key, number) numbered((char[64]){0}, key, number)
#define ROW(device, key) \
    struct row *row = find((device)->name, key); \
    if (!row || row->status) return row ? row->status : NVML_ERROR_NOT_SUPPORTED
#define SCAN(device, key, ...) { ROW(device, key); sscanf(row->value, __VA_ARGS__); return NVML_SUCCESS; }
#define TEXT(device, key, length) { \
    ROW(device, key); \
    if (strlen(row->value) >= length) return NVML_ERROR_INSUFFICIENT_SIZE; \
    strcpy(text, row->value); \
    return NVML_SUCCESS; }
#define GET(function, ...) nvmlReturn_t nvmlDeviceGet##function(nvmlDevice_t device, __VA_ARGS__)
#define GET_TEXT(function, key) GET(function, char *text, unsigned length) TEXT(device, key, length)

const char *nvmlErrorString(nvmlReturn_t status) {
    switch (status) {
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    default: return "Unknown Error";
    }
}

nvmlReturn_t nvmlInit_v2(void) { ROW(&system_device, "init"); return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *text, unsigned length) TEXT(&system_device, "version", length)
nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version) SCAN(&system_device, "cuda", "%d", version)

static nvmlReturn_t handle(const char *name, nvmlDevice_t *device) {
    struct row *row = find(name, "handle");
    if (row && !row->status) *device = &row->device;
    return row ? row->status : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *device) {
    return handle(address, device);
}

GET_TEXT(Name, "name")
GET_TEXT(UUID, "uuid")
GET_TEXT(Serial, "serial")
GET_TEXT(VbiosVersion, "vbios")
GET_TEXT(BoardPartNumber, "part_number")
GET_TEXT(InforomImageVersion, "inforom_image")
GET(InforomVersion, nvmlInforomObject_t part, char *text, unsigned length)
    TEXT(device, part == NVML_INFOROM_OEM ? "inforom_oem" : part == NVML_INFOROM_ECC ? "inforom_ecc" : "inforom_power", length)
GET(Architecture, nvmlDeviceArchitecture_t *architecture) SCAN(device, "architecture", "%u", architecture)
GET(CudaComputeCapability, int *major, int *minor) SCAN(device, "capability", "%d.%d", major, minor)
GET(PowerManagementLimit, unsigned *milliwatts) SCAN(device, "milliwatts", "%u", milliwatts)
GET(PersistenceMode, nvmlEnableState_t *mode) SCAN(device, "persistence", "%u", mode)
GET(ComputeMode, nvmlComputeMode_t *mode) SCAN(device, "compute_mode", "%u", mode)
GET(EccMode, nvmlEnableState_t *now, nvmlEnableState_t *pending) SCAN(device, "ecc", "%u %u", now, pending)
GET(RemappedRows, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed)
    SCAN(device, "remapped", "%u %u %u %u", corrected, uncorrected, pending, failed)
GET(TotalEccErrors, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long *count)
    SCAN(device, counter != NVML_AGGREGATE_ECC ? "volatile" : type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "corrected" : "uncorrected", "%llu", count)

#define CLOCK(function, key) GET(function, nvmlClockType_t type, unsigned *mhz) \
    SCAN(device, type == NVML_CLOCK_GRAPHICS ? key "_sclk" : type == NVML_CLOCK_MEM ? key "_mclk" : "other", "%u", mhz)
CLOCK(MaxClockInfo, "max")
CLOCK(ApplicationsClock, "application")
CLOCK(ClockInfo, "current")

GET(MemoryInfo, nvmlMemory_t *memory) SCAN(device, "memory", "%llu", &memory->total)
GET(NvLinkState, unsigned link, nvmlEnableState_t *up) {
    if (link >= NVML_NVLINK_MAX_LINKS) return NVML_ERROR_INVALID_ARGUMENT;
    SCAN(device, NUMBERED("link", link), "%u", up)
}
GET(NvLinkRemotePciInfo_v2, unsigned link, nvmlPciInfo_t *pci) SCAN(device, NUMBERED("link", link), "%*u %*u %31s", pci->busId)

GET(PcieReplayCounter, unsigned *count) SCAN(device, "replays", "%u", count)
GET(MinorNumber, unsigned *number) SCAN(device, "minor", "%u", number)
GET(CurrentClocksThrottleReasons, unsigned long long *mask) SCAN(device, "reasons", "%llu", mask)
nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device) { ROW(device, "inforom_valid"); return NVML_SUCCESS; }

/* A field's key is fieldID, or fieldID/LINK for a link other than the first. */
GET(FieldValues, int count, nvmlFieldValue_t *values) {
    for (nvmlFieldValue_t *each = values; each < values + count; each++) {
        char key[64];
        sprintf(key, each->scopeId ? "field%u/%u" : "field%u", each->fieldId, each->scopeId);
        struct row *row = find(device->name, key);
        each->nvmlReturn = row ? row->status : NVML_ERROR_NOT_SUPPORTED;
        each->value.ullVal = ~0ULL; /* A narrow value leaves the rest of the union undefined. */
        each->valueType = each->fieldId > 225 ? NVML_VALUE_TYPE_UNSIGNED_INT : NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        if (row && each->fieldId > 225) each->value.uiVal = atoi(row->value);
        else if (row) each->value.ullVal = atoll(row->value);
    }
    return NVML_SUCCESS;
}

#ifndef OLD /* The release of driver 418 has none of these. */
#define VERSION(found, wanted) if ((found)->version != wanted) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH
GET(ModuleId, unsigned *number) SCAN(device, "module", "%u", number)
GET(CurrentClocksEventReasons, unsigned long long *mask) SCAN(device, "reasons", "%llu", mask)
GET(UnrepairableMemoryFlag_v1, nvmlUnrepairableMemoryStatus_v1_t *found) SCAN(device, "unrepairable", "%u", &found->bUnrepairableMemory)
GET(RepairStatus, nvmlRepairStatus_t *found) {
    VERSION(found, nvmlRepairStatus_v1);
    SCAN(device, "repairs", "%u %u", &found->bChannelRepairPending, &found->bTpcRepairPending)
}
GET(SramEccErrorStatus, nvmlEccSramErrorStatus_t *found) {
    VERSION(found, nvmlEccSramErrorStatus_v1);
    SCAN(device, "sram", "%u", &found->bThresholdExceeded)
}
GET(PlatformInfo, nvmlPlatformInfo_t *found) {
    VERSION(found, nvmlPlatformInfo_v2);
    SCAN(device, "platform", "%hhu %hhu %15s", &found->slotNumber, &found->trayIndex, found->chassisSerialNumber)
}
/* The key "fabric_v2" makes it a release that lacks version 3. */
GET(GpuFabricInfoV, nvmlGpuFabricInfoV_t *any) {
    nvmlGpuFabricInfo_v3_t *found = (nvmlGpuFabricInfo_v3_t *)any;
    unsigned char summary = 0;
    int used = 0;
    VERSION(found, (find(device->name, "fabric_v2") ? nvmlGpuFabricInfo_v2 : nvmlGpuFabricInfo_v3));
    ROW(device, "fabric");
    sscanf(row->value, "%hhu %u %u %u %hhu %n", &found->state, &found->status, &found->cliqueId, &found->healthMask, &summary, &used);
    for (int i = 0; i < 16; i++) sscanf(row->value + used + 2 * i, "%2hhx", &found->clusterUuid[i]);
    if (found->version == nvmlGpuFabricInfo_v3) found->healthSummary = summary;
    return NVML_SUCCESS;
}
GET(NvLinkRemoteDeviceType, unsigned link, nvmlIntNvLinkDeviceType_t *type) SCAN(device, NUMBERED("link", link), "%*u %u", type)
GET(NumGpuCores, unsigned *cores) SCAN(device, "cores", "%u", cores)
GET(GspFirmwareVersion, char *text) TEXT(device, "gsp", NVML_GSP_FIRMWARE_VERSION_BUF_SIZE)
GET(MemoryInfo_v2, nvmlMemory_v2_t *memory) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    SCAN(device, "memory", "%llu", &memory->total)
}
GET(MigMode, unsigned *now, unsigned *pending) SCAN(device, "mig", "%u %u", now, pending)
GET(MaxMigDeviceCount, unsigned *count) { *count = 7; return NVML_SUCCESS; }
GET(MigDeviceHandleByIndex, unsigned index, nvmlDevice_t *mig) {
    char name[96];
    sprintf(name, "%s/%u", device->name, index);
    return handle(name, mig);
}
GET(Attributes_v2, nvmlDeviceAttributes_t *found) SCAN(
    device, "attributes", "%u %u %llu", &found->gpuInstanceSliceCount, &found->computeInstanceSliceCount, &found->memorySizeMB)
#endif
