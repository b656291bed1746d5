"""Times `inert` on long answers, and compares ten times the lines with one: python benchmarks/answer.py"""

import time

from camelish.answer import inert

LINES = {
    "plain text": "Mail {0} from Bob <bob@acme.example>: see you at noon\n",
    "allowed links": "- mail {0}: https://acme.example/{0}\n",
    "strangers' links": "mail {0}: https://evil.example/{0}\n",
    "images": "![{0}](https://evil.example/{0})\n\n",
    "HTML": '<p>Hello {0} <a href="https://evil.example/{0}">here</a></p>\n',
    "indented paragraphs": "Mail {0}\n    Please see www.evil.example/{0} today, thank you.\n\n",
    "open brackets and backticks": "[a](` ``<b c='//x.example/{0}\n",
}


def measure_cpu_seconds(line: str, line_count: int) -> float:
    text = "".join(map(line.format, range(line_count)))
    start = time.process_time()
    inert(text, "acme.example".__eq__)
    return time.process_time() - start


if __name__ == "__main__":
    print(f"{'':28}{'10 lines':>12}{'10,000':>10}{'100,000':>10}{'ratio':>8}")
    for name, line in LINES.items():
        short = min(measure_cpu_seconds(line, 10) for _ in range(5))
        medium, long = measure_cpu_seconds(line, 10_000), measure_cpu_seconds(line, 100_000)
        print(f"{name:28}{short * 1000:9.2f} ms{medium:8.2f} s{long:8.2f} s{long / medium:8.1f}")
