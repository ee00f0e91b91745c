"""`distribute` with pipeline stages, against the plain module on the joined batch."""

import copy
import itertools
import math

import pytest
import ranks
import shardwright
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from ranks import on_ranks
from shardwright import Refusal
from shardwright.torch import distribute
from shardwright.torch._distribute.pipeline import timetable
from shardwright.torch._distribute.pipeline.stages import Received, Stage
from side_by_side import Block, Tagger, check_close, check_step, on_two_ranks, own, own_rows, pair, tokens
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.nn import functional
from torch.nn.utils import get_total_norm


class Translator(nn.Module):
    """Every decoder layer reads the encoder's output, which is an output too. The table is read three times."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.unused = nn.Embedding(13, 8), nn.Linear(2, 2)
        self.encoder = Block(8, 0)
        self.decoder = nn.ModuleList(Block(8, 0) for _ in range(3))

    def forward(self, ids, labels):
        memory, x = self.encoder(self.table(ids)), self.table(labels.clamp(0))
        for each in self.decoder:
            x = each(x + functional.scaled_dot_product_attention(x, memory, memory))
        logits = functional.linear(x / 8, self.table.weight)
        loss = functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return {"loss": loss, "logits": logits, "memory": memory}


def check_outputs(model, plain, batch):
    with torch.no_grad():
        got, wanted = model(**own(batch)), plain(**batch)
    for name, each in got.items():
        check_close(name, each, own_rows(wanted[name]))


def backward(model, plain, batch):
    model(**own(batch))["loss"].backward()
    plain(**batch)["loss"].backward()


@pytest.mark.parametrize(("name", "virtual"), [("1f1b", 1), ("interleaved", 3), ("zb-1p", 1), ("zb-2p", 1)])
def test_messages_do_not_deadlock_even_if_each_blocks_both_its_ranks(name, virtual):
    for depth, count in itertools.product((2, 3, 5), (1, 2, 7, 12)):
        stages = [
            Stage(
                ["tied"],
                [],
                [],
                [Received(f"x{source}", source, source > 0) for source in {at - 1, 0, 1} if 0 <= source < at],
            )
            for at in range(depth * virtual)
        ]
        messages = [
            *timetable.loans(stages, count, depth, {"tied": 0}, ["tied"]),
            *timetable.activations(stages, count, True),
        ]
        orders = [
            timetable.completed([timetable.Action(*each) for each in order], place, count)
            for place, order in enumerate(shardwright.schedule(name, depth, virtual, count))
        ]
        queues, arrived = [timetable.events_of(orders, messages, place) for place in range(depth)], set()
        while any(queues):
            left = sum(map(len, queues))
            for queue in filter(None, queues):
                event = queue[0]
                if isinstance(event, timetable.Action):
                    assert all(each in arrived for each in messages if each.target == event)
                    queue.pop(0)
                elif isinstance(event, timetable.Send):
                    other = queues[event.message.target.stage % depth]
                    if other is queue:
                        arrived.add(queue.pop(0).message)
                    elif isinstance(other[0], timetable.Receive) and other[0].message == event.message:
                        arrived |= {queue.pop(0).message, other.pop(0).message}
            assert sum(map(len, queues)) < left, (depth, count)


def test_every_schedule_and_its_company_on_four_ranks():
    def work():
        for recipe in (
            "pp=4,microbatch=2,schedule=1f1b",
            "pp=2,dp=2,zero=3,microbatch=1,schedule=zb-1p,recompute=full",
            "pp=2,tp=2,microbatch=2,schedule=zb-2p,sequence_parallel=1",
        ):
            model, plain = pair(Translator(), tokens(0), recipe=recipe)
            assert len([*model.parameters()]) < len([*plain.parameters()])
            check_step(model, plain, tokens(1))
            if "zero=3" in recipe:
                check_outputs(model, plain, tokens(2))
        check_step(model, plain, tokens(3, 12, 5))

    on_ranks(work)


def test_clipping_scaling_freezing_and_dropout():
    def work():
        model, plain = pair(Tagger(), tokens(0), recipe="pp=2,microbatch=2,schedule=1f1b")
        backward(model, plain, tokens(1))
        for order in (2, math.inf):
            got, wanted = (nn.utils.clip_grad_norm_(each.parameters(), 0.1, order) for each in (model, plain))
            check_close("the norm", got, wanted)
        check_close("the clipped norm", model.clip_grad_norm_(1), nn.utils.clip_grad_norm_(plain.parameters(), 1))
        check_close("one block's norm", *(get_total_norm(each.blocks[1].parameters()) for each in (model, plain)))

        scaler, optimizer = torch.amp.GradScaler("cpu", 8), torch.optim.SGD(model.parameters(), 0.1)
        scaler.scale(model(**own(tokens(1)))["loss"]).backward()
        next(model.parameters()).grad.mul_(math.inf if dist.get_rank() else 1)
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == 4

        for each in (model, plain):
            each.zero_grad()
            each.blocks[1].requires_grad_(False)
            each.blocks[0].up.weight.requires_grad = False
        check_step(model, plain, tokens(2))

        # The gradient must be that of the loss with the same masks, also where they are drawn again.
        model = pair(Tagger(0.5).double(), tokens(0), recipe="pp=2,microbatch=1,schedule=zb-1p,recompute=full")[0]
        same_rows = {name: each[:1].expand(4, -1) for name, each in tokens(1).items()}

        def seeded():
            torch.manual_seed(dist.get_rank())
            return model(**same_rows)

        first = seeded()
        assert not torch.equal(*first["logits"][:2]) and first["loss"] != model(**same_rows)["loss"]
        first["loss"].backward()
        slope = model.clip_grad_norm_(math.inf) ** 2
        torch.optim.SGD(model.parameters(), 1e-4).step()
        check_close("the slope", (first["loss"] - seeded()["loss"]) / 1e-4, slope, 2e-2)

    on_two_ranks(work)


class Small(nn.Module):
    def __init__(self, middle, factor=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.layers, self.factor = nn.Sequential(nn.Linear(6, 8), middle, nn.Tanh(), nn.Linear(8, 4)), factor

    def forward(self, x):
        return {"loss": self.factor * self.layers(x).float().square().mean()}


def test_coupled_rows_and_float16():
    def work():
        torch.manual_seed(1)
        batch = {"x": torch.randn(8, 6)}
        model, plain = pair(Small(nn.BatchNorm1d(8)), batch, recipe="pp=2")
        check_step(model, plain, batch)
        for middle in (nn.BatchNorm1d(8), nn.BatchNorm1d(8, track_running_stats=False), nn.Softmax(0)):
            with pytest.raises(Refusal, match=r"(batch_norm|softmax).* in layers.1 makes one row's"):
                pair(Small(middle), batch, recipe="pp=2,microbatch=2")

        # Unscaled, these gradients vanish in float16.
        model, plain = pair(Small(nn.Identity(), 1e-8), batch, recipe="pp=2,microbatch=2")
        for each, given in ((model, own(batch)), (plain, batch)):
            with torch.autocast("cpu", torch.float16):
                loss = each(**given)["loss"]
            (2.0**24 * loss).backward()
        check_close("the norm", model.clip_grad_norm_(1), nn.utils.clip_grad_norm_(plain.parameters(), 1), 1e-2)

    on_two_ranks(work)


def test_checkpoints_move_between_recipes(tmp_path):
    def adam(module, rate):
        groups = [[each for each in module.parameters() if each.ndim == ndim] for ndim in (1, 2)]
        return torch.optim.AdamW([{"params": groups[0], "weight_decay": 0}, {"params": groups[1]}], rate, eps=1e-3)

    def work():
        plain = Tagger()
        optimizer = adam(plain, 1e-2)
        for at, recipe in enumerate(("pp=2,microbatch=2", "pp=2,microbatch=4", "dp=2,zero=3", "pp=2,microbatch=2")):
            model = pair(Tagger(), tokens(0), recipe=recipe)[0]
            ours = adam(model, 1 if at else 1e-2)
            if at:
                state = dict(zip("mo", get_state_dict(model, ours), strict=True))
                dcp.load(state, checkpoint_id=tmp_path / str(at - 1))
                set_state_dict(model, ours, model_state_dict=state["m"], optim_state_dict=state["o"])
            backward(model, plain, tokens(at))
            for each in (ours, optimizer):
                each.step()
                each.zero_grad()
            dcp.save(dict(zip("mo", get_state_dict(model, ours), strict=True)), checkpoint_id=tmp_path / str(at))
        with model.gathered():
            for name, each in plain.named_parameters():
                check_close(name, model.get_parameter(name), each)
        with pytest.raises(Refusal, match="one stage's"):
            get_state_dict(model, ours, options=StateDictOptions(full_state_dict=True))

    on_two_ranks(work)


def test_t5_is_read_trained_saved_and_generates(tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 13, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_heads": 2, "num_layers": 2}
    config = transformers.T5Config(**sizes, dropout_rate=0, decoder_start_token_id=0)
    plain = transformers.T5ForConditionalGeneration(config).train()
    plain.save_pretrained(tmp_path / "start")
    batch = dict(zip(("input_ids", "labels"), tokens(0, 4).values(), strict=True))

    def work():
        with torch.device("meta"):
            module = type(plain)(copy.deepcopy(config))
        options = {"cluster": ranks.EAGER_TO_SPLIT, "weights": tmp_path / "start"}
        model = distribute(
            module, own(batch), recipe="pp=2,microbatch=1,schedule=interleaved,virtual_stages=2", **options
        )
        check_step(model, plain, batch)
        lengths = {"max_new_tokens": 3, "min_new_tokens": 3}
        got = model.generate(own_rows(batch["input_ids"]), **lengths)
        assert torch.equal(got, own_rows(plain.generate(batch["input_ids"], **lengths)))
        model.save_pretrained(tmp_path / "trained")
        for name, each in type(plain).from_pretrained(tmp_path / "trained").named_parameters():
            check_close(name, each, plain.get_parameter(name))

    on_two_ranks(work)


def test_stages_are_taken_unasked_only_for_a_clear_gain():
    class Deep(nn.Module):
        def __init__(self, returns_loss):
            super().__init__()
            torch.manual_seed(0)
            self.blocks, self.returns_loss = nn.Sequential(*(Block(64, 0) for _ in range(4))), returns_loss

        def forward(self, x):
            y = self.blocks(x)
            return {"loss": y.square().mean()} if self.returns_loss else {"y": y}

    def work():
        torch.manual_seed(1)
        batch = {"x": torch.randn(16, 2, 64)}
        slow = {"device": {"flops": 1e8, "bandwidth": 1e9}, "links": {"default": {"bandwidth": 1e6, "latency": 0}}}
        with torch.device("meta"):
            module = Deep(True)
        model, plain = distribute(module, own(batch), cluster=slow), Deep(True)
        assert "pipeline" in model.plan.summary
        with model.gathered():
            plain.load_state_dict(model.state_dict())
        check_step(model, plain, batch)
        assert "pipeline" not in distribute(Deep(False), own(batch), cluster=slow).plan.summary
        assert "pipeline" not in distribute(Deep(True), own(batch), cluster=ranks.EAGER_TO_SPLIT).plan.summary
        with pytest.raises(Refusal, match="must return its loss"):
            distribute(Deep(False), own(batch), recipe="pp=2")

    on_two_ranks(work)
