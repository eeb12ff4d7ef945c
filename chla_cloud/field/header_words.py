"""The words by which a header gives its role away, in the languages that exports most often have."""

import re

from chla_cloud.field.spelling import plain, words
from chla_cloud.field.values import UNIT as CONCENTRATION
from chla_cloud.job.quantities import Quantity


def _any_of(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})\b")


PARAMETER = _any_of(
    r"\w*param\w*|parm|pcode|variab\w+|analyte?s?|determinan[dt]s?|characteristics?|substances?|constituents?"
    r"|compounds?|property|pollutants?|pigments?|indicators?|measurand|test|analysis|grootheid|stoff|suure|项目|指标"
)
VALUE = _any_of(
    r"values?|val|results?|resulta\w+|conc\w*|konzentration|measure|measurement|reading|amount|valeur|valore?"
    r"|\w*wert|\w*waarde|\w*varde|wartosc|verdi|vaerdi|\w*值"
)
UNIT = _any_of(
    r"units?|uom|unites?|unidade?s?|unita|\w*einheit|\w*enhet|enhed|eenheid|yksikko|jednostka|单位"
)
DEPTH = _any_of(
    r"\w*depth\w*|\w*dep|deph|g.ebokosc|hloubka|dpth|prof|profond\w*|profund\w*|\w*tiefe|\w*djup|\w*dy[pb](de)?"
    r"|derinli\w+|adancime|dubina|глубина|\w*diepte|\w*syvyys|\w*深度?"
)
LAYER = _any_of(r"layers?|stratum|strata|horizon|level|position|niveau|nivel|capa|couche|schicht|层次")
FLAG = _any_of(
    r"\w*flag\w*|flg|f|q|qf|qv|qc|qa|qaqc|qual|quali\w+|status|statut|estado|valid\w*|invalid|censor\w*|problems?"
    r"|reject\w*|accept\w*|approv\w*|usable|suspect|outlier|exclude\w*|sign|operator|prefix|modifier|below|less"
    r"|bdl|nd|(non ?)?detect(ed)?|detection condition|blank|grade|rmk|calidad|kvalitet\w*|kwaliteit\w*|vlag|lippu"
    r"|^(use|used|include|included|keep|omit)$|\w*质量\w*|标记|状态"
)
LIMIT = _any_of(
    r"mdl|lod|loq|dl|rl|mrl|pql|(detection|reporting|quanti\w+) limit|limite (de )?(detec|\wuanti)\w+"
)
COMMENT = _any_of(r"remar(k|que)s?|comm?ent\w*|notes?|bemerkung\w*|observaciones|type|code|cd|备注")
SAMPLE_TYPE = _any_of(
    r"(sample|samp|activity|record|qc|qa) (type|kind|class|category)|type of sample|samp(le)?type|matrix|matriz"
    r"|fraction|matrice|medium|media|material|sustrato"
    r"|tipo (de )?(muestra|amostra)|type (d )?echantillon|provtyp|probenart"
)
# These add nothing to what a header is about.
FILLER = _any_of(
    r"results?|values?|samples?|sampling|sampled|samp|data|measure\w*|observ\w+|obs|lab|laboratory|analy\w+|record"
    r"|row|overall|code|cd|id|identifier|name|text|label|level|type|category|control|check|review|final|condition"
    r"|detection|limit|loq|lod|mdl|than|is|of|de|la|del|the|activity|collection|parameter|sensor|height|primary"
    r"|seadatanet|muestra|muestreo|amostra|medida|resultado|dato|mesure|prelevement"
    r"|smp|da|coleta|range|m|ft|cm|meters?|metres?|feet|in|va|\d+"
)
# A status or quality of one of these is no verdict on the result.
NOT_OF_THE_RESULT = _any_of(
    r"trophic|ecological|chemical|class|classification|index|weather|tide|tidal|wind|air|ice|event|gps|position"
    r"|project|station|site|point|location|lake|water quality|temp\w*|date|time|bloom|management|hydrologic"
    r"|assessment|by|person|officer"
)
OTHER_DEPTH = _any_of(
    r"secchi\w*|disc|disk|sd|sicht\w*|sikt\w*|zicht\w*|nako\w*|total\w*|tot|station|site|lake|mean|average"
    r"|\w*photic|\w*cline|mixed|mixing|ice|snow|sediment|core|well|sounding|bathy\w*|visib\w+|transparen\w+|reference"
)
WATER = re.compile("water|vatten|vand|wasser|eau|agua|(?<![採采取])水")
UPPER_END = _any_of("top|upper|min|minimum|from|start|ovre")
LOWER_END = _any_of("bottom|lower|max|maximum|to|end|nedre")


def header_words(header: str) -> str:
    """The words of a header, less its unit and any brackets that hold a unit, a format or a legend.

    >>> [header_words(header) for header in ("Chl-a (µg/L) flag", "Depth (Secchi)", "QC (1=good)")]
    ['chl a flag', 'depth secchi', 'qc']
    """
    text = re.sub(r"[(\[（](?:[^)\]）]*[/=%°\d][^)\]）]*|\w?)[)\]）]", " ", header)
    return words(CONCENTRATION.sub(" ", plain(words(text)).replace("μ", "u")))


def is_about_a_value(header: str, quantity: Quantity) -> bool:
    """Whether a header such as "Chl-a flag" describes a measurement and holds none."""
    text = header_words(header)
    is_a_depth = DEPTH.search(text) and not DEPTH.search(quantity.label.lower())
    return bool(
        is_a_depth or "method" in text or any(kind.search(text) for kind in (FLAG, UNIT, LIMIT, COMMENT))
    )
