"""`distribute`: training with each rank's own rows and DTensor parameters. docs/distribute.md is the manual.

The step's program becomes two FX graphs of ATen calls on local tensors, one for each pass. Each distinct node is traced
once under autograd for its derivative. Weights' collectives go in the plan's buckets, as functional collectives that
start early and are awaited late. Under ZeRO 1 and 2, new weights are gathered at the start of the next call.

With microbatches, each stage has a graph for one microbatch's forward pass, and two for its backward pass. Under a
zero-bubble schedule the first gives the gradients that earlier stages wait for, and the second those of the weights.
Otherwise the second holds only the last microbatch's reductions.

Start reading at `module` and `runtime`. A call goes on through `batches`, `forms`, `exports`, `planning` and `calls`,
and `translate` writes its code.
"""
