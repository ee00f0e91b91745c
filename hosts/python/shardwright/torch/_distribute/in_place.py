"""Has products write their gradients straight into an all-reduce's bucket or an accumulator, which spares a copy."""

import math
from collections import Counter
from collections.abc import Sequence

import torch

from shardwright.torch._distribute.code import Call, TensorType, Var, aten, c10d, storages


def bucket_calls(join: Call, products: dict[Var, Call], device: torch.device) -> dict[int, list[Call]]:
    """What replaces the concatenation and the products, by each call's id. `products` has those for its operands."""
    assert join.results[0]
    dtype = join.results[0].type.dtype
    buffer, replaced, start = Var(join.results[0].type), {id(join): list[Call]()}, 0
    for flat in join.args[0]:
        place, end = Var(flat.type), start + flat.type.shape[0]
        cut, start = Call(aten.slice.Tensor, [buffer, 0, start, end], {}, [place]), end
        if (product := products.get(flat)) and product.results[0]:
            out = Var(product.results[0].type)
            shaped = Call(aten.view.default, [place, list(out.type.shape)], {}, [out])
            replaced[id(product)] = [cut, shaped, product._replace(target=aten.mm.out, kwargs={"out": out})]
        else:
            replaced[id(join)] += [cut, Call(aten.copy_.default, [place, flat], {}, [])]
    replaced[id(join)].append(Call(aten.alias.default, [buffer], {}, join.results))
    allocation = Call(aten.empty.memory_format, [[start]], {"dtype": dtype, "device": device}, [buffer])
    replaced[id(next(iter(products.values())))].insert(0, allocation)
    return replaced


def is_all_of(flat: Var, product: Var) -> bool:
    size, dense = math.prod(product.type.shape), TensorType.dense(product.type.shape, product.type.dtype)
    return product.type == dense and flat.type == TensorType((size,), (1,), product.type.dtype)


def with_products_in_buckets(calls: Sequence[Call], outputs: Sequence[Var], device: torch.device) -> list[Call]:
    """Only a product that nothing else reads is moved there, since the all-reduce overwrites it."""
    owners, makers = storages(calls), {each: call for call in calls for each in call.results}
    places = {id(call): at for at, call in enumerate(calls)}
    read = [*(each for call in calls if not call.is_view for each in call.operands), *outputs]
    readers, replaced = Counter(owners.get(each, each) for each in read), dict[int, list[Call]]()
    for call in calls:
        join = makers.get(call.args[0]) if call.target is c10d.all_reduce_.default else None
        if join is None or join.target is not aten.cat.default:
            continue
        found = [(flat, owners.get(flat, flat)) for flat in join.args[0]]
        products = [
            (flat, makers[owner])
            for flat, owner in found
            if owner in makers
            and makers[owner].target is aten.mm.default
            and readers[owner] == 1
            and is_all_of(flat, owner)
        ]
        if products:
            replaced |= bucket_calls(join, dict(sorted(products, key=lambda each: places[id(each[1])])), device)
    return [each for call in calls for each in replaced.get(id(call), [call])]


def with_products_in_sums(calls: Sequence[Call], outputs: Sequence[Var]) -> list[Call]:
    """A product that is only added to an accumulator is made onto it, which spares writing and reading it again."""
    owners, makers = storages(calls), {each: call for call in calls for each in call.results}
    readers = Counter([*(each for call in calls for each in call.operands), *outputs])
    written = {owners.get(each, each) for call in calls for each in call.written}
    replaced: dict[int, list[Call]] = {}
    for call in calls:
        product = makers.get(call.args[1]) if call.target is aten.add_.Tensor and len(call.operands) == 2 else None
        if product is None or product.target is not aten.mm.default or len(call.args) + len(call.kwargs) > 2:
            continue
        total, addend = call.operands
        is_steady = written.isdisjoint(owners.get(each, each) for each in product.operands)
        if is_steady and readers[addend] == 1 and addend.type == total.type:
            fused = Call(aten.addmm.out, [total, *product.args], {"out": total}, call.results)
            replaced |= {id(product): [], id(call): [fused]}
    return [each for call in calls for each in replaced.get(id(call), [call])]
