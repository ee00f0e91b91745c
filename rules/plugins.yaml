# Examples for the operators in plugins/, which `rules check` and `verify` try.

- plugin: [onnx.Reshape]
  examples: ["6x8 2:int64=[2,24] -> 2x24", "4x6x5 3:int64=[0,-1,3] -> 4x10x3"]
- plugin: [mindspore.Reshape, aten.reshape.default]
  examples: ["6x8 shape=[2,-1] -> 2x24"]
- plugin: [aten.view.default, aten.view_copy.default, aten._unsafe_view.default]
  examples: ["6x8 size=[2,-1] -> 2x24", "4x12 size=[4,3,4] -> 4x3x4"]
- plugin: [onnx.Flatten]
  examples: ["2x3x4 axis=2 -> 6x4"]
- plugin: [aten.flatten.using_ints]
  examples: ["2x3x4x5 start_dim=1 end_dim=-2 -> 2x12x5"]
- plugin: [onnx.Slice]
  examples:
    - 4x9x8 2:int64=[1,-1] 2:int64=[8,0] 2:int64=[1,2] 2:int64=[1,-2] -> 4x7x4
    - 4x9 starts=[2] ends=[7] axes=[1] opset=9 -> 4x5
- plugin: [onnx.Pad]
  examples:
    - 4x7 4:int64=[0,2,1,3] scalar -> 5x12
    - 4x7 4:int64=[0,2,0,3] mode=reflect -> 4x12
    - 4x7 4:int64=[1,2,0,3] mode=edge -> 5x12
- plugin: [onnx.Einsum]
  examples: ["2x4x6 6x5 equation=bmk,kn -> 2x4x5", "2x4x6 2x5x6 equation=bmk,bnk->nm -> 5x4"]
- plugin: [onnx.Conv]
  examples:
    - 2x4x9x8 6x2x3x3 6 group=2 pads=[1,0,1,2] strides=[2,1] -> 2x6x5x8
    - 2x3x11 4x3x3 dilations=[2] -> 2x4x7
- plugin: [onnx.ConvTranspose]
  examples: ["2x4x5x6 4x3x3x3 3 strides=[2,1] pads=[1,0,1,1] -> 2x3x9x7"]
- plugin: [onnx.LpPool, onnx.MaxPool]
  examples: ["2x3x9x8 kernel_shape=[3,2] strides=[2,1] pads=[1,0,1,1] -> 2x3x5x8"]
- plugin: [onnx.Resize]
  examples: ["2x3x4x5 none 4=[1,1,2,2] -> 2x3x8x10", "2x3x4x5 none none 4:int64=[2,3,7,9] mode=linear -> 2x3x7x9"]
- plugin: [onnx.Upsample]
  examples: ["2x3x4x5 4=[1,1,2,2] opset=9 -> 2x3x8x10"]
- plugin: [com.microsoft.QLinearConcat]
  examples:
    - 1=0.125 1:uint8 4x2x5:uint8 1=0.5 1:uint8 4x3x5:uint8 1=0.25 1:uint8 axis=1 -> 4x5x5:uint8
- plugin: [aten.einsum.default]
  examples: ["2x4x6 6x5 equation=bmk,kn -> 2x4x5"]
- plugin: [aten.unflatten.int]
  examples: ["4x12x5 dim=1 sizes=[3,-1] -> 4x3x4x5"]
- plugin: [aten.slice.Tensor, aten.slice_copy.Tensor, mindspore.SliceExt]
  examples: ["4x9 dim=1 start=1 end=-1 step=2 -> 4x4", "4x9 dim=-1 start=0 end=9223372036854775807 step=1 -> 4x9"]
- plugin: [aten.narrow.default, mindspore.Narrow]
  examples: ["4x9 dim=1 start=-6 length=6 -> 4x6", "4x9 dim=1 start=2 length=5 -> 4x5"]
- plugin: [mindspore.Slice]
  examples: ["4x9 begin=[0,2] size=[-1,5] -> 4x5"]
- plugin: [mindspore.StridedSlice]
  examples: ["4x9x3 begin=[0,7] end=[4,1] strides=[1,-2] -> 4x3x3"]
- plugin: [aten.constant_pad_nd.default]
  examples: ["3x4x7 pad=[2,3,1,0] value=1.5 -> 3x5x12", "4x7 pad=[-2,1] -> 4x6"]
- plugin: [aten.pad.default]
  examples:
    - 4x7:int64 pad=[0,1] mode=constant value=-100.0 -> 4x8:int64
    - 2x4x7 pad=[2,3] mode=reflect -> 2x4x12
    - 2x4x7 pad=[2,3,1,0] mode=replicate -> 2x5x12
    - 2x4x7 pad=[2,3] mode=circular -> 2x4x12
- plugin: [mindspore.PadV3]
  examples: ["3x4x7 4:int64=[2,3,1,0] scalar -> 3x5x12", "2x4x7 2:int64=[2,3] mode=edge -> 2x4x12"]
