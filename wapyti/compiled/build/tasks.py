"""The code of `compiled.tasks.claim`."""

from typing import Any

from numba.extending import intrinsic, models, register_model

from wapyti.compiled.build.loops import I64, Iterable
from wapyti.compiled.tasks import END, HELPING, LINK, NEXT


class Claims(Iterable):
    """A pointer to the thread's seat."""

    def __init__(self) -> None:
        super().__init__("Claims")

    def step(self, context: Any, b: Any, own: Any, count: Any) -> tuple[Any, Any]:
        """Take a task of the seat that is being helped, or move on, until back at our own."""
        helping = b.gep(own, [I64(HELPING)])
        look, move_on, done = (b.append_basic_block() for _ in range(3))
        b.branch(look)
        with b.goto_block(look):
            seat = b.gep(own, [b.load(helping)])
            task = b.atomic_rmw("add", b.gep(seat, [I64(NEXT)]), I64(1), "monotonic")
            found = b.icmp_signed("<", task, b.load(b.gep(seat, [I64(END)])))
            b.cbranch(found, done, move_on)
        with b.goto_block(move_on):
            distance = b.add(b.load(helping), b.load(b.gep(seat, [I64(LINK)])))
            b.store(distance, helping)
            b.cbranch(b.icmp_signed("==", distance, I64(0)), done, look)
        b.position_at_end(done)
        return task, found


@register_model(Claims)
class _ClaimsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Claims) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@intrinsic
def claim(_: Any, queue: Any) -> Any:
    return Claims()(queue), lambda context, builder, sig, args: builder.extract_value(args[0], 0)
