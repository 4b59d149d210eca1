/* Stands in for NVIDIA's library: driver 560, with a card that is kept from the user, a GTX 10 and an RTX 30. */
#include <stdio.h>

static int started;
static const int capabilities[] = {90, 61, 86};

int nvmlInit_v2(void) { started = 1; return 0; }
int nvmlSystemGetDriverVersion(char *version, unsigned length) { snprintf(version, length, "560.35.03"); return !started; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return !started; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **card) { *card = capabilities + index; return index ? 0 : 4; }
int nvmlDeviceGetCudaComputeCapability(const int *card, int *major, int *minor) {
    *major = *card / 10, *minor = *card % 10;
    return 0;
}
