from hookproof._shipped import Shipped

SUBJECT = Shipped(
    name="accelerate",
    summary="the installed accelerate's model hooks",
    package=__name__,
    adapter="Accelerate",
    oldest="0.26",
    networks="device",
)
