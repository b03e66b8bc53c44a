"""The speed-ups as a small SVG. Its colours are of middle lightness, for light and dark pages."""

from collections.abc import Mapping

_INK, _PLAIN, _FUSED = "#768390", "#9db4d6", "#2f74f0"
_WIDTH, _LEFT, _LONGEST, _TOP, _ROW = 720, 136, 530, 56, 26  # in pixels


def svg(speedups: Mapping[str, tuple[float, float]], caption: str) -> str:
    """A pair of bars for each name: without ``fuse``, and with it. The last is set in bold."""
    unit = _LONGEST / max(1, *map(max, speedups.values()))
    bottom = _TOP + _ROW * len(speedups)
    parts = [_text(0, 16, "Training speed as a multiple of DGL 2.1's", "b")]
    for x, colour, key in (_LEFT, _PLAIN, "mpkernels"), (_LEFT + 110, _FUSED, "with fuse(model)"):
        parts += [_bar(x, 32, 10, 10, colour), _text(x + 15, 41, key)]
    for row, (name, (plain, fused)) in enumerate(speedups.items()):
        y = _TOP + _ROW * row
        parts += [
            _text(0, y + 15, name, "b" if y + _ROW == bottom else ""),
            _bar(_LEFT, y, plain * unit, 8, _PLAIN),
            _bar(_LEFT, y + 9, fused * unit, 12, _FUSED),
            _text(_LEFT + max(plain, fused, 1) * unit + 5, y + 19, f"{fused:.1f}&#215;", "f"),
        ]
    parts += [
        f'<path d="M{_LEFT + unit:.0f} {_TOP - 4}V{bottom}" stroke="{_INK}"/>',
        _text(_LEFT + unit - 13, bottom + 14, "DGL"),
        _text(0, bottom + 36, caption),
    ]
    style = f"text{{font:13px sans-serif;fill:{_INK}}}.b,.f{{font-weight:700}}.f{{fill:{_FUSED}}}"
    size = f'width="{_WIDTH}" viewBox="0 0 {_WIDTH} {bottom + 42}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{style}</style>'
    return "\n".join([head, *parts, "</svg>\n"])


def _bar(x: float, y: int, length: float, height: int, colour: str) -> str:
    return f'<path d="M{x} {y}h{length:.0f}v{height}H{x}z" fill="{colour}"/>'


def _text(x: float, y: int, text: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f'<text x="{x:.0f}" y="{y}"{attribute}>{text}</text>'
