"""The code for the stock-hook lines that is the same in every library."""

from hookproof._statements.emitter import Emitter, Line, keywords


def run_options(line: Line) -> str:
    steps = line["steps"] != "1" and line["steps"]
    return keywords(steps=steps, guided=bool(line["guided"]), reversed=bool(line["reversed"]))


class Stock(Emitter):
    family = "stock-hook"
    helpers = "stock_helpers"

    def opening(self) -> str:
        return 'baseline, where = begin(device), torch.device("cpu")\n' + self.network()

    def network(self) -> str:
        raise NotImplementedError

    def place(self, line: Line) -> str:
        return "net.to(device)\nwhere = device"

    def inspect(self, line: Line) -> str:
        return "inspect(net)"

    def closing(self) -> tuple[str, str]:
        return "baseline", "look_for_leak(device, baseline)"
