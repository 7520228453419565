from hookproof._libraries.torch.emitters import TorchAutograd, TorchCompiled
from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="torch",
    summary="the installed torch's hooks, eager and compiled",
    package=__name__,
    adapter="Torch",
    oldest="2.4",
    emitters=(TorchAutograd, TorchCompiled),
)
