"""A colour for every label: the customary one for a known emotion, a fresh hue for any other."""

import colorsys

_FAMILIES = {
    "#98a2b3": "neutral neu none null other others 中性",
    "#e0a100": "joy joyful happy happiness hap 高兴 开心 喜",
    "#e5484d": "anger angry ang mad 愤怒 生气 怒",
    "#3e7bfa": "sad sadness 悲伤 难过 哀",
    "#8e4ec6": "fear fearful scared afraid 恐惧 害怕 惧",
    "#12a5b8": "surprise surprised 惊讶 惊",
    "#5b9a2f": "disgust disgusted 厌恶 恶",
    "#f76b15": "excited excitement exc powerful",
    "#b8568f": "frustrated frustration fru",
    "#2bb594": "calm peaceful",
    "#e8590c": "emotion",
}
_CUSTOMARY = {label: colour for colour, labels in _FAMILIES.items() for label in labels.split()}
_GOLDEN_RATIO = 0.618034


class Palette:
    """Gives out colours as labels turn up, so that it needs no first pass over a stream."""

    def __init__(self) -> None:
        self._colours: dict[str, str] = {}
        self._taken: set[str] = set()
        self._fresh_count = 0

    def colour(self, label: str) -> str:
        """As `#rrggbb`. Two labels in one output do not share a customary colour."""
        if label not in self._colours:
            customary = _CUSTOMARY.get(label)
            self._colours[label] = self._fresh() if customary in self._taken or not customary else customary
            self._taken.add(self._colours[label])
        return self._colours[label]

    def _fresh(self) -> str:
        self._fresh_count += 1
        # Steps of the golden ratio keep any number of hues far apart.
        hue = (0.28 + self._fresh_count * _GOLDEN_RATIO) % 1
        channels = colorsys.hls_to_rgb(hue, (0.52, 0.4, 0.6)[self._fresh_count % 3], 0.6)
        return "#" + bytes(round(255 * channel) for channel in channels).hex()


def is_neutral(label: str) -> bool:
    return _CUSTOMARY.get(label) == _CUSTOMARY["neutral"]
