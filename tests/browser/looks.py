"""What every report must look like, as the browser lays it out."""

_SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")]
  .filter((text) => text.getClientRects().length)
  .map((text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))"""

_CUT_OFF = """() => [...document.querySelectorAll("#results :is(th, td), svg text")]
  .filter((own) => own.getClientRects().length)
  .filter((own) => {
    const box = own.getBoundingClientRect();
    const spills = own instanceof HTMLElement && own.scrollWidth > own.clientWidth + 1;
    return spills || box.left < 0 || box.right > innerWidth;
  })
  .map((own) => own.textContent)"""

# As WCAG defines them. A canvas turns any notation of a colour into bytes.
_LUMINANCES = """() => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const inks = [...document.querySelectorAll("body :not(script, svg, svg :not(text))")]
    .filter((own) => own.textContent)
    .map((own) => getComputedStyle(own)[own instanceof SVGElement ? "fill" : "color"]);
  return [getComputedStyle(document.body).backgroundColor, ...new Set(inks)].map(luminance);
}"""


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate(_CUT_OFF) == []
    assert page.evaluate(_SMALLEST_TEXT) >= 10


def assert_legible(page, theme):
    paper, *inks = (luminance + 0.05 for luminance in page.evaluate(_LUMINANCES))
    assert (paper < 0.1) == (theme == "dark")
    assert min(max(ink / paper, paper / ink) for ink in inks) >= 4.5


def shown(page, selector):
    return page.locator(f"{selector}:visible").all_inner_texts()
