/* Stands in for CANN's libregister.so, with the documented signatures. GENERATION 1 has only the oldest entry point,
 * and each later one adds the next. The tiling data is a JSON record of the call, so that tests see what arrived.
 * A compile info that starts with '!' is a command: see run(). */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* NOLINTBEGIN(readability-identifier-naming): the names are CANN's. */
typedef const char* Text;

static int loaded_tilers = 0;
static char saved_path[4096] = "", soc[64] = "";

void stand_in_register(void) { ++loaded_tilers; }
void stand_in_set_soc(Text name) { snprintf(soc, sizeof soc, "%s", name); }
void TbeLoadSoAndSaveToRegistry(Text path) { snprintf(saved_path, sizeof saved_path, "%s", path); }

static int run(int entry, Text type, Text info, Text hash, Text inputs, Text outputs, Text attrs, Text extra,
               char* result, size_t size, uint64_t* timings) {
  if (timings != NULL) timings[0] = timings[1] = timings[2] = 1;
  if (strcmp(info, "!fail") == 0 || strcmp(info, "!silent") == 0) return 0;
  if (info[0] == '!') return snprintf(result, size, "%s", info + 1) < (int)size;

  char record[16384];
  snprintf(record, sizeof record,
           "{\"entry\":%d,\"type\":\"%s\",\"info\":%s,\"hash\":\"%s\",\"inputs\":%s,\"outputs\":%s,\"attrs\":%s,"
           "\"extra\":%s,\"tilers\":%d,\"saved\":\"%s\",\"soc\":\"%s\"}",
           entry, type, info, hash, inputs, outputs, attrs, extra, loaded_tilers, saved_path, soc);
  if (2 * strlen(record) + 256 > size) return 0;
  size_t at = snprintf(result, size, "{\"block_dim\":7,%s\"workspaces\":[64,32],\"clear_atomic\":true,",
                       entry > 1 ? "\"tiling_key\":18446744073709551615,\"later_field\":0," : "");
  at += snprintf(result + at, size - at, "\"tiling_data\":\"");
  for (Text byte = record; *byte != 0; ++byte) at += snprintf(result + at, size - at, "%02x", (unsigned char)*byte);
  snprintf(result + at, size - at, "\"}");
  return 1;
}

int TbeOpTilingPyInterfaceEx2(Text type, Text info, Text inputs, Text outputs, char* result, size_t size, Text hash,
                              uint64_t* timings) {
  return run(1, type, info, hash, inputs, outputs, "null", "null", result, size, timings);
}

#if GENERATION >= 2
int TbeOpTilingPyInterface(Text type, Text info, Text hash, Text inputs, Text outputs, Text attrs, char* result,
                           size_t size, uint64_t* timings) {
  return run(2, type, info, hash, inputs, outputs, attrs, "null", result, size, timings);
}
#endif

#if GENERATION >= 3
int OpTilingForCompile(Text type, Text info, Text hash, Text inputs, Text outputs, Text attrs, char* result,
                       size_t size, uint64_t* timings, Text extra) {
  return run(3, type, info, hash, inputs, outputs, attrs, extra, result, size, timings);
}
#endif

#if GENERATION >= 4
Text DoOpTilingForCompile(Text type, Text info, Text hash, Text inputs, Text outputs, Text attrs, char* result,
                          size_t size, uint64_t* timings, Text extra) {
  if (run(4, type, info, hash, inputs, outputs, attrs, extra, result, size, timings)) return "{\"ret_code\": 0}";
  if (strcmp(info, "!silent") == 0) return "";
  return "{\"ret_code\": 1, \"error_messages\": [{\"errorcode\": \"E1\", \"type\": 2, \"errormsg\": \"no such "
         "kernel\"},"
         "{\"errorcode\": \"E2\", \"type\": 1, \"errormsg\": {\"reason\": \"too wide\"}}]}";
}
#endif
/* NOLINTEND(readability-identifier-naming) */
