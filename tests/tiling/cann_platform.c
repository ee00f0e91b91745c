/* Stands in for CANN's libasc_platform.so, which sets the chip that libregister.so then tiles for. */
#include <string.h>

void stand_in_set_soc(const char* name);

/* NOLINTNEXTLINE(readability-identifier-naming): the name is CANN's. */
int ASCInitSocSpec(const char* soc, const char* core_type, const char* cores, const char* l1_fusion) {
  stand_in_set_soc(soc);
  return strncmp(soc, "Ascend", 6) != 0 || strcmp(core_type, "AiCore") != 0 || *cores != 0 || *l1_fusion != 0;
}
