// C0 is 32 for one-byte dtypes and 16 for the rest. Divisions round up, C1 is C/C0, and padding is zeros.
//
//   NC1HWC0                    N, C1, H, W, C0
//   NC1HWC0_C04                N, C/4, H, W, 4
//   NDC1HWC0                   N, D, C1, H, W, C0
//   C1HWNCoC0                  C1, H, W, N, C0, C0; only float16, float32 and int8
//   FRACTAL_Z, FRACTAL_Z_3D    D*C1*H*W, N/16, 16, C0
//   FRACTAL_Z_C04              4*H*W/16, N/16, 16, 16
//   FRACTAL_NZ of [..., M, K]  ..., K/C0, M/16, 16, C0
//   FRACTAL_ZZ of [..., M, K]  ..., M/C0, K/C0, C0, C0
//
// An ND shape is read as NCHW or NCDHW. A shorter one starts at C, so [40, 3] is [1, 40, 3, 1]. NZ and ZZ are made from
// ND, NCHW or NHWC, and read [K] as [1, K]. The source must not be blocked, and its extents must be known. The limits
// are 32 dimensions, and 2^40 elements after padding.
#include "tiling/format.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "tiling/failure.h"

namespace shardwright::tiling {
namespace {

// In the order of Format.
constexpr auto kNames = std::to_array<std::string_view>(
    {"ND", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN", "NC1HWC0", "FRACTAL_Z", "C1HWNCoC0",
     "NC1HWC0_C04", "FRACTAL_Z_C04", "NDC1HWC0", "FRACTAL_Z_3D", "FRACTAL_NZ", "FRACTAL_ZZ"});

struct Image {
  Int n = 1, c = 1, d = 1, h = 1, w = 1;

  Int& operator[](char axis) {
    switch (axis) {
      case 'N': return n;
      case 'C': return c;
      case 'D': return d;
      case 'H': return h;
      default: return w;
    }
  }
};

// The letter of each axis of a shape.
std::string_view letters_of(const Shape& shape, Format from, Format to) {
  const std::string_view axes = axes_of(to);
  if (from != Format::nd) {
    if (axes_of(from) != axes) {
      refuse("{} has {} axes but {} arranges {}", name_of(from), shape.size(), name_of(to), axes.size());
    }
    return name_of(from);
  }
  if (shape.size() > axes.size()) {
    refuse("the shape {} has more than the {} axes of {}", to_text(shape), axes.size(), name_of(to));
  }
  return shape.size() == axes.size() ? axes : axes.substr(1, shape.size());
}

Shape image_shape(const Shape& shape, const DType& dtype, Format from, Format to) {
  Image image;
  const std::string_view letters = letters_of(shape, from, to);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) image[letters[axis]] = shape[axis];
  const auto [n, c, d, h, w] = image;
  const Int c0 = c0_of(dtype);
  const Int c1 = ceil_div(c, c0);
  switch (to) {
    case Format::nc1hwc0: return {n, c1, h, w, c0};
    case Format::nc1hwc0_c04: return {n, ceil_div(c, 4), h, w, 4};
    case Format::ndc1hwc0: return {n, d, c1, h, w, c0};
    case Format::fractal_z:
    case Format::fractal_z_3d: return {d * c1 * h * w, ceil_div(n, kFractal), kFractal, c0};
    case Format::fractal_z_c04: return {ceil_div(4 * h * w, kFractal), ceil_div(n, kFractal), kFractal, kFractal};
    case Format::c1hwncoc0:
      if (dtype.number != SW_FLOAT16 && dtype.number != SW_FLOAT32 && dtype.number != SW_INT8) {
        refuse("C1HWNCoC0 holds float16, float32 or int8, not {}", dtype.name);
      }
      return {c1, h, w, n, c0, c0};
    default: break;
  }
  Shape reordered;
  reordered.reserve(name_of(to).size());
  for (const char axis : name_of(to)) reordered.push_back(image[axis]);
  return reordered;
}

Shape matrix_shape(const Shape& shape, const DType& dtype, Format from, Format to) {
  if (from != Format::nd && from != Format::nchw && from != Format::nhwc) {
    refuse("{} is made from ND, NCHW or NHWC, not from {}", name_of(to), name_of(from));
  }
  if (shape.empty()) refuse("a scalar cannot be stored as {}", name_of(to));
  const Int rows = shape.size() > 1 ? shape.end()[-2] : 1;
  const Int c0 = c0_of(dtype);
  const Int column_blocks = ceil_div(shape.back(), c0);
  Shape result(shape.begin(), shape.end() - std::min<Int>(2, std::ssize(shape)));
  if (to == Format::fractal_nz) {
    result.insert(result.end(), {column_blocks, ceil_div(rows, kFractal), kFractal, c0});
  } else {
    result.insert(result.end(), {ceil_div(rows, c0), column_blocks, c0, c0});
  }
  return result;
}

}  // namespace

Format format_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) pass_on("unknown format '{}'; Ascend's are {}", name, fmt::join(kNames, ", "));
  return static_cast<Format>(found - kNames.begin());
}

std::string_view name_of(Format format) { return kNames[static_cast<std::size_t>(format)]; }

std::string_view axes_of(Format format) {
  switch (format) {
    case Format::nd:
    case Format::fractal_nz:
    case Format::fractal_zz: return "";
    case Format::ncdhw:
    case Format::ndhwc:
    case Format::dhwcn:
    case Format::ndc1hwc0:
    case Format::fractal_z_3d: return "NCDHW";
    default: return "NCHW";
  }
}

Shape device_shape(const Shape& shape, const DType& dtype, Format from, Format to) {
  check_shape(shape);
  if (is_blocked(from)) refuse("cannot convert from {}, whose padding hides the original shape", name_of(from));
  if (from != Format::nd && shape.size() != name_of(from).size()) {
    refuse("the shape {} does not have the {} axes of {}", to_text(shape), name_of(from).size(), name_of(from));
  }
  if (to == Format::nd) return shape;
  Shape result = axes_of(to).empty() ? matrix_shape(shape, dtype, from, to) : image_shape(shape, dtype, from, to);
  check_shape(result);
  return result;
}

Shape plain_strides(const Shape& shape, Format format) {
  Shape strides(shape.size());
  Int stride = 1;
  const auto place = [&](std::size_t axis) {
    strides[axis] = stride;
    stride *= std::max<Int>(shape[axis], 1);
  };
  if (format == Format::nd) {
    for (std::size_t axis = shape.size(); axis-- > 0;) place(axis);
    return strides;
  }
  const std::string_view letters = letters_of(shape, Format::nd, format);
  const std::string_view order = name_of(format);
  for (std::size_t at = order.size(); at-- > 0;) {
    if (const std::size_t axis = letters.find(order[at]); axis != std::string_view::npos) place(axis);
  }
  return strides;
}

}  // namespace shardwright::tiling
