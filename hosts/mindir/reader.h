#pragma once

#include "hosts/mindir/source.h"

namespace shardwright::mindir {

// Fills in the graph of a source whose model is parsed, and what links it to the file.
void read_graph(Source& source);

}  // namespace shardwright::mindir
