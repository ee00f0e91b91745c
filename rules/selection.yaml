# Operators whose results are as long as the data make them. A size of -1 says so.

- ops: [onnx.NonZero]
  let: {depth: "maximum(x.rank, 1)", found: -1}
  in: {x: X}
  sizes: {depth: r, found: n}
  out: r n
  dtype: int64
  flops: X
  examples: ["x=4x6:bool", "x=5:int32", "x=scalar"]

- ops: [onnx.Compress]
  args: x, condition, *, axis?
  let: {found: -1}
  in: {x: A v@axis B if given(axis) else X, condition: c}
  sizes: {found: n}
  out: A n B
  linear: [x]
  flops: 0
  examples: ["x=4x5x6 condition=5:bool=[1,0,1,1,0] axis=1", "x=4x6 condition=3:bool=[0,1,1]"]

- ops: [onnx.Unique]
  args: x, *, axis?
  let: {count: "x.shape[axis] if given(axis) else prod(x.shape)", found: -1}
  in: {x: A v@axis B if given(axis) else X}
  sizes: {count: m, found: n}
  out: {y: A n B, firsts: n, places: m, counts: n}
  dtype: {firsts: int64, places: int64, counts: int64}
  whole: [A, B]
  passes: [sorted]
  flops: A v B X
  examples: ["x=4x6:int64 -> ?:int64 ?:int64 24:int64 ?:int64", "x=4x2:int64=0..2 axis=0 sorted=0"]

- ops: [onnx.NonMaxSuppression]
  args: boxes, scores, most?, overlap?, threshold?
  let: {found: -1}
  in: {boxes: b s 4, scores: b c s, most: ~1, overlap: ~1, threshold: ~1}
  sizes: {found: n}
  out: n 3
  dtype: int64
  passes: [center_point_box]
  flops: b c s
  examples: ["boxes=2x5x4 scores=2x3x5 most=1:int64=2 overlap=1=0.5"]

# ---- Text and images
- ops: [onnx.StringNormalizer]
  let: {found: -1}
  in: {x: B s}
  sizes: {found: n}
  out: B n
  whole: [B]
  passes: [case_change_action, is_case_sensitive, locale, stopwords]
  flops: s
  examples: ["x=5:string locale=C"]

- ops: [onnx.StringSplit]  # rows are padded to the longest of all
  let: {found: -1}
  in: {x: X}
  sizes: {found: n}
  out: {pieces: X n, counts: X}
  dtype: {counts: int64}
  whole: [X]
  passes: [delimiter, maxsplit]
  flops: X
  examples: ["x=4x3:string -> 4x3x?:string 4x3:int64"]

- ops: [onnx.ImageDecoder]
  args: x, *, pixel_format = 'RGB'
  let: {extents: "[-1, -1, 1 if pixel_format == 'Grayscale' else 3]"}
  in: {x: n}
  sizes: {extents: S}
  out: S
  flops: n
  examples: ["x=16:uint8"]
