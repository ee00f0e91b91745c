#include "core/layout/typed_layout.h"

#include "core/layout/layout_text.h"
#include "core/layout/varying.h"
#include "core/support/refusal.h"

namespace shardwright {

Layout layout_for(std::string_view text, const TensorType& type, const Mesh& mesh) {
  const Layout layout = parse_layout(text, type.shape, mesh);
  if (layout != Layout() && !is_known(type.shape)) refuse("its shape is known only at run time, so it stays whole");
  if (!admits(type, layout.splits))
    refuse("a dynamic dimension cannot be split so; only its leading length can, into one piece for each rank");
  if (!layout.pending.empty() && !is_number(type.dtype)) refuse("nothing can be pending on {}", name_of(type.dtype));
  return with_pending(layout, layout.pending, reduction_for(layout.reduction, type.dtype));
}

}  // namespace shardwright
