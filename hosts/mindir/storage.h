// Where a model's stored tensors lie: in the file, or for a large model in data files beside it.
#pragma once

#include "hosts/common/stored_data.h"
#include "hosts/mindir/source.h"

namespace shardwright::mindir {

// Fills in the source's model, but leaves the parameters' raw data in its file.
void parse_model(Source& source);

// Refuses data that has the wrong length or lies outside the model's folder, and says whether it is there to be read.
// Every tensor passes through here before it is read.
bool validate(Source& source, const proto::Tensor& tensor, const TensorType& type);

// Refuses if the data is absent.
Contents contents_of(const Source& source, const proto::Tensor& tensor, const TensorType& type);

}  // namespace shardwright::mindir
