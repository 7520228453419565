from hookproof._libraries.paddle.emitters import PaddleAutograd, PaddleCompiled
from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="paddle",
    summary="the installed Paddle's hooks, eager and static",
    package=__name__,
    adapter="Paddle",
    oldest="2.6",
    project="paddlepaddle",
    framework="paddle",
    emitters=(PaddleAutograd, PaddleCompiled),
)
