# How a call in a MindIR file becomes the call that Python makes, which is what rules and tilers are written for.

# Most operators take their attributes as further inputs. Each row names all the inputs: `_` is one that stays an input,
# and any other becomes the attribute of that name. An operator that is not here keeps all its inputs.
inputs:
  _ alpha: [CeLU, Elu, EluExt]
  _ _ alpha: [AddExt, SubExt]
  _ approximate: [GeluExt]
  _ beta threshold: [SoftplusExt]
  _ decimals: [Round]
  _ lambd: [HShrink, SoftShrink]
  _ min max: [ClampScalar]
  _ nan posinf neginf: [NanToNum]
  _ negative_slope: [LeakyReLUExt]
  _ other: [FmodScalar, Muls, RemainderTensorScalar]
  input _: [RemainderScalarTensor]
  _ _ _ value: [AddcmulExt]
  _ _ rtol atol equal_nan: [IsClose]
  _ _ rounding_mode: [DivMod]
  _ dtype: [Cast]
  _ _ data_format: [BiasAdd]
  _ keep_prob Seed0 Seed1: [Dropout]

  _ axis: [Concat, Cummax, Cummin, LogSoftmax, ReverseV2, Softmax, Squeeze]
  _ dim: [FFTShift, IFFTShift, StackExt, Swiglu]
  _ dim0 dim1: [TransposeExtView]
  _ diagonal: [Triu]
  _ axis output_num: [Split]
  _ split_size dim: [SplitTensor, SplitWithSize]
  _ repeats dim output_size: [RepeatInterleaveInt]
  _ _ dim output_size: [RepeatInterleaveTensor]
  _ dim start length: [Narrow]
  _ dim start end step: [SliceExt]
  _ _ _ _ begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask: [StridedSlice]
  start end step dtype: [Arange]
  start end step maxlen: [Range]
  start end steps dtype: [LinSpaceExt]

  _ _ _ batch_dims: [Gather]
  _ dim _: [GatherD, IndexSelect]
  _ _ padding_idx max_norm norm_type scale_grad_by_freq: [Embedding]
  _ _ _ _ axis: [OneHot, OneHotExt]

  _ _ keep_dims: [ReduceAll, ReduceAny, ReduceMax, ReduceMean, ReduceMin, ReduceProd]
  _ _ keep_dims skip_mode: [ReduceSum]
  _ dim keepdim dtype: [MeanExt, ProdExt, SumExt]
  _ dim keepdim: [ArgMaxExt, ArgMinExt, MaxDim]
  _ axis keep_dims: [ArgMaxWithValue, ArgMinWithValue]
  _ axis output_type: [Argmax, Argmin]
  _ _ exclusive reverse: [CumProd, CumSum]
  _ dim dtype: [CumsumExt]
  _ dim descending stable: [SortExt]
  _ k dim largest sorted: [TopkExt]
  _ _ k: [MoeGatingTopKSoftmax]

  _ _ _ _ _ is_training epsilon momentum data_format: [BatchNorm]
  _ _ _ begin_norm_axis begin_params_axis epsilon: [LayerNorm, LayerNormV3]
  _ normalized_shape _ _ eps: [LayerNormExt]
  _ num_groups _ _ eps: [GroupNorm]
  _ _ epsilon: [RmsNorm]

  _ kernel_size strides pad_mode data_format: [AvgPool]
  _ _ _ stride padding dilation transposed output_padding groups: [Convolution]
  _ _ align_corners half_pixel_centers: [ResizeBilinearV2, ResizeNearestNeighbor, ResizeNearestNeighborV2]
  _ _ interpolation_mode padding_mode align_corners: [GridSampler2D]

  _ _ transpose_a transpose_b: [BatchMatMul, MatMul]
  _ _ p: [Cdist]
  _ upper: [Cholesky]
  _ _ trans lower unit_diagonal: [SolveTriangular]
  _ offset axis1 axis2 dtype: [TraceV2]
  _ _ _ mode: [RotaryPositionEmbedding]
  _ _ _ _ _ cos_format: [ApplyRotaryPosEmb]
  _ _ _ _ _ _ _ _ _ _ head_num keep_prob scale_value pre_tokens next_tokens inner_precise input_layout sparse_mode:
    [FlashAttentionScore]
  ? >-
    _ _ _ _ _ _ _ _ _ _ _ _ num_heads scale_value pre_tokens next_tokens input_layout num_key_value_heads sparse_mode
    inner_precise
  : [PromptFlashAttention]
  _ _ _ _ _ _ transpose_x1 transpose_x2 dtype: [QuantBatchMatmul]
  _ _ _ _ _ _ _ transpose_x transpose_weight antiquant_group_size: [WeightQuantBatchMatmul]
  _ _ _ sqrt_mode rounding_mode dst_type: [QuantV2]

  _ n dim norm: [FFT, HFFT, IFFT, IHFFT, IRFFT, RFFT]
  _ s dim norm: [FFT2, FFTN, HFFT2, HFFTN, IFFT2, IFFTN, IHFFT2, IHFFTN, IRFFT2, IRFFTN, RFFT2, RFFTN]
  _ type n axis norm: [DCT, IDCT]
  _ type s axes norm: [DCTN, IDCTN]

# Such an input holds a number where Python has a word.
words:
  data_format: {0: NCHW, 1: NHWC, 14: NCDHW, 17: NDHWC}
  pad_mode: {0: pad, 1: same, 2: valid}
  input_layout: {0: BSH, 1: BNSD, 2: SBH, 3: BSND, 4: TND}
dtypes: [dst_type, dtype, output_type]

# The other operators have attributes, some of them under a second name, and some only for MindSpore's compiler.
renamed: {format: data_format, groups: group}
ignored: [cust_aicpu, in_layout, in_strategy, input_names, out_layout, out_strategy, output_names, primitive_target,
          recompute, side_effect_hidden, side_effect_mem]

# These are ordered among the updates of memory, but change nothing that the graph reads.
only_read: [BroadcastToView, Embedding, ExpandDimsView, NarrowView, SelectExtView, SliceExtView, SplitTensorView,
            SplitWithSizeView, TransposeExtView, TransposeView]
