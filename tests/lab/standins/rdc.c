/* A counter's value is 1000 x the GPU's index + the counter's position. No GPU has FLOPS_64. */
#include "machine.h"

enum status { OK, NOT_SUPPORTED, BAD_PARAMETER = 5, NOT_FOUND };
enum type { INTEGER, DOUBLE };

struct value {
    int field;
    int status;
    uint64_t time;
    enum type type;
    union { int64_t integer; double number; char text[256]; } data;
};

#ifdef FIRST_RELEASE
#define FIRST_ID 700
static const char *names[] = {"CU_UTILIZATION", "CU_OCCUPANCY", "FLOPS_16", "FLOPS_32", "FLOPS_64",
                              "ACTIVE_CYCLES", "ACTIVE_WAVES", "a counter that came later"};
#else
#define FIRST_ID 800
static const char *names[] = {"GPU_UTIL_PERCENT", "OCCUPANCY_PERCENT", "EVAL_FLOPS_16", "EVAL_FLOPS_32",
                              "EVAL_FLOPS_64", "ACTIVE_CYCLES", "ACTIVE_WAVES", "ELAPSED_CYCLES"};
#endif
#ifndef DEVICES
#define DEVICES GPU_COUNT
#endif

static bool started, member[128], watched[8], updated;

int rdc_init(uint64_t flags) { AT_START; return OK; }
int rdc_shutdown(void) { return OK; }
int rdc_start_embedded(int mode, void **session) { *session = &started; started = mode == 1; return OK; }
int rdc_stop_embedded(void *session) { return OK; }
const char *rdc_status_string(int status) { return "simulated failure"; }

int get_field_id_from_name(const char *name) {
#ifndef FIRST_RELEASE
    if (!strcmp(name, "RDC_FI_PROF_KFD_ID")) return 854;
#endif
    for (int i = 0; i < 8; i++)
        if (!strncmp(name, "RDC_FI_PROF_", 12) && !strcmp(name + 12, names[i])) return FIRST_ID + i;
    return 0;
}

int rdc_device_get_all(void *session, uint32_t indexes[128], uint32_t *count) {
    if (session != &started || !started) return BAD_PARAMETER;
    for (*count = 0; *count < DEVICES; ++*count) indexes[*count] = *count;
    return OK;
}

int rdc_group_gpu_create(void *session, int type, const char *name, uint32_t *group) { *group = 7; return OK; }
int rdc_group_gpu_add(void *session, uint32_t group, uint32_t index) { member[index] = group == 7; return OK; }

int rdc_group_field_create(void *session, uint32_t count, int *ids, const char *name, uint32_t *fields) {
    *fields = ids[0] - FIRST_ID;
    return OK;
}

int rdc_field_watch(void *session, uint32_t group, uint32_t fields, uint64_t period, double age, uint32_t keep) {
    watched[fields] = group == 7 && period == 10000 && age >= 1;
    return OK;
}

int rdc_field_unwatch(void *session, uint32_t group, uint32_t fields) { watched[fields] = false; return OK; }
int rdc_field_update_all(void *session, uint32_t wait) { updated = wait; return OK; }

int rdc_field_get_latest_value(void *session, uint32_t index, int field, struct value *value) {
    int counter = field - FIRST_ID;
    if (index == 2) { AT_THIRD; }
    if (!member[index] || !watched[counter] || !updated) return NOT_FOUND;
    *value = (struct value){field, counter == 4 ? NOT_SUPPORTED : OK, 0, counter < 5 ? DOUBLE : INTEGER};
    if (counter < 4) value->data.number = 1000 * index + counter + 0.5;
    if (counter > 4) value->data.integer = 1000 * index + counter;
#ifdef ZEROS /* An idle GPU answers so, and so does the first release without its tools library. */
    if (counter != 5) memset(&value->data, 0, sizeof value->data);
#endif
    return OK;
}
