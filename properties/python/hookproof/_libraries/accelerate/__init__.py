from hookproof._libraries.accelerate.emitters import AccelerateStock
from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="accelerate",
    summary="the installed accelerate's model hooks",
    package=__name__,
    adapter="Accelerate",
    oldest="0.26",
    emitters=(AccelerateStock,),
    networks="device",
)
