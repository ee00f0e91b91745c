"""Products of rows that are sorted by expert, each run with its own expert's matrix."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

ALIGNMENT = 16  # In bytes, of the strides and addresses that the grouped kernel takes.


def has_grouped_kernel(x: Tensor) -> bool:
    return x.is_cuda and x.dtype == torch.bfloat16 and torch.cuda.get_device_capability(x.device)[0] in (9, 10)


def is_aligned(x: Tensor) -> bool:
    steps = [stride * x.itemsize for stride in x.stride() if stride != 1]
    return x.numel() > 0 and 1 in x.stride()[-2:] and not any(each % ALIGNMENT for each in (x.data_ptr(), *steps))


class Runs:
    """`counts` has the rows of each expert."""

    def __init__(self, counts: Sequence[int]) -> None:
        self._counts = list(counts)

    def _ends(self, *operands: Tensor) -> Tensor | None:
        """What the grouped kernel needs, if it can take these operands."""
        if not has_grouped_kernel(operands[0]) or not all(map(is_aligned, operands)):
            return None
        return torch.tensor(list(itertools.accumulate(self._counts)), dtype=torch.int32, device=operands[0].device)

    def split(self, rows: Tensor) -> Sequence[Tensor]:
        return rows.split_with_sizes(self._counts)

    def product(self, rows: Tensor, matrices: Tensor, biases: Tensor | None = None) -> Tensor:
        if (ends := self._ends(rows, matrices)) is not None:
            result = torch._grouped_mm(rows, matrices, ends)
        else:
            result = rows.new_empty(len(rows), matrices.shape[2])
            for run, matrix, out in zip(self.split(rows), matrices, self.split(result), strict=True):
                if len(run):
                    torch.mm(run, matrix, out=out)
        return result if biases is None else result.add_(self.repeated(biases))

    def outer(self, left: Tensor, right: Tensor) -> Tensor:
        """For each expert, the transpose of its run of `left` times its run of `right`."""
        if all(self._counts) and (ends := self._ends(left, right)) is not None:  # It may not write an empty run's.
            return torch._grouped_mm(left.T, right, ends).contiguous()
        result = left.new_empty(len(self._counts), left.shape[1], right.shape[1])
        for a, b, out in zip(self.split(left), self.split(right), result, strict=True):
            torch.mm(a.T, b, out=out) if len(a) else out.zero_()
        return result

    def repeated(self, biases: Tensor) -> Tensor:
        """Each row's expert's."""
        counts = torch.tensor(self._counts, device=biases.device)
        return biases.repeat_interleave(counts, 0, output_size=sum(self._counts))

    def sums(self, rows: Tensor) -> Tensor:
        return torch.stack([each.sum(0) for each in self.split(rows)])
