"""The HTML report, as someone who opens it would use it."""

from traces import ROOT, SERVE, BrowserTest

HOSTILE = """
import gpu
gpu.use_device(0)
name = "</script><img src=x onerror=\\"document.title='owned'\\">"
with gpu.marked("step[" + name):
    gpu.launch(gpu.load_kernel(name))
gpu.launch(gpu.load_kernel(name + "_faults_700"))
gpu.call("CtxSynchronize")
"""

COUNT_RECTANGLES = """
const fill = CanvasRenderingContext2D.prototype.fillRect;
window.rectangles = 0;
CanvasRenderingContext2D.prototype.fillRect = function (...box) { window.rectangles++; fill.apply(this, box); };
"""


class HtmlReport(BrowserTest):
    def open_report(self):
        self.gputap("report", "--html", "report.html")
        address = (self.folder / "report.html").as_uri()
        troubles = []
        self.page.on("pageerror", lambda error: troubles.append(str(error)))
        self.page.on("console", lambda message: troubles.append(message.text))
        self.page.on("request", lambda request: request.url == address or troubles.append(request.url))
        self.addCleanup(lambda: self.assertEqual(troubles, []))
        self.page.goto(address)

    def shown(self):
        number, unit = self.page.inner_text("#shown").split()[1:]
        return float(number) * {"s": 1e9, "ms": 1e6, "\u00b5s": 1e3}[unit]

    def pointed_at(self, y):
        """What a sweep of the pointer along one row finds."""
        box = self.page.locator("canvas").bounding_box()
        found = set()
        for x in range(255, int(box["width"]), 9):
            self.page.mouse.move(box["x"] + x, box["y"] + y)
            found.add(self.page.inner_text("#pointed").split(":")[0])
        return found

    def test_shows_a_job_from_its_findings_to_its_timeline(self):
        self.trace("kernels", *SERVE, SIM_TIME="100")
        self.open_report()
        self.assertEqual(
            self.page.locator("h2").all_inner_texts(),
            [
                "Findings",
                "Communication per step",
                "Size against bandwidth",
                "Ranks",
                "Waiting and transfer",
                "Call sites",
                "Timeline",
                "Kernels",
            ],
        )
        self.assertIn(f"{self.report()['comm_us'] / 1000:.3g} ms", self.page.inner_text(".figures"))
        self.assertEqual(self.page.locator("#step-chart .bar").count(), 101)
        self.assertEqual(self.page.locator("#size-chart circle").count(), 4)
        self.assertEqual(self.page.locator("#rank-chart .bar").count(), 2)
        self.assertIn("serve.py:33 in after_attention", self.page.inner_text("#sites"))
        first_rank = self.page.inner_html("#step-chart svg")
        self.page.select_option("#step-chart select", "rank 1")
        self.assertNotEqual(self.page.inner_html("#step-chart svg"), first_rank)

        whole = self.shown()
        self.page.click("text=Zoom in")
        self.assertAlmostEqual(self.shown() / whole, 0.4, delta=0.01)
        canvas = self.page.locator("canvas")
        canvas.scroll_into_view_if_needed()
        before = canvas.screenshot()
        canvas.drag_to(canvas, source_position={"x": 1100, "y": 10}, target_position={"x": 260, "y": 10})
        self.assertNotEqual(canvas.screenshot(), before)
        canvas.press("w")
        self.assertAlmostEqual(self.shown() / whole, 0.28, delta=0.01)
        for _ in range(8):  # to the end, past however long NCCL took to connect
            canvas.press("d")
        self.assertIn("all_reduce 64 KiB bfloat16", self.pointed_at(50))
        self.page.click("button:text-is('All')")
        self.assertEqual(self.shown(), whole)

    def test_counts_calls_where_nothing_was_timed(self):
        self.trace("off", *SERVE)
        self.open_report()
        self.assertIn("Calls in each step", self.page.inner_text("#step-chart"))
        self.assertIn("with timing off", self.page.inner_text("#findings"))
        self.assertNotIn("step is communication", self.page.inner_text(".figures"))

    def test_keeps_hostile_names_as_text(self):
        self.trace("kernels", "python3", "-c", HOSTILE, status=1, SIM_TIME="20000")
        self.open_report()
        self.assertIn("error: cuCtxSynchronize returned error 700", self.page.inner_text("#findings"))
        for section in ("#findings", "#steps", "#kernels"):
            self.assertIn("</script><img src=x", self.page.inner_text(section))
        self.page.locator("canvas").scroll_into_view_if_needed()
        self.assertTrue(any("</script><img" in name for name in self.pointed_at(50)))
        self.assertEqual(self.page.locator("img").count(), 0)
        self.assertEqual(self.page.title(), "trace: gputap report")

    def test_draws_a_million_launches_by_the_pixel(self):
        self.trace("kernels", ROOT / "build/bench/long_job", "1000000", GPUTAP_RING_SIZE="256M")
        self.assertGreater(self.report()["launches"], 1_000_000)
        self.page.add_init_script(COUNT_RECTANGLES)
        self.open_report()
        self.assertLess((self.folder / "report.html").stat().st_size, 16 << 20)
        self.assertLess(self.page.locator("*").count(), 5000)
        for _ in range(12):
            self.page.evaluate("window.rectangles = 0")
            self.page.click("text=Zoom in")
            self.assertIn(self.page.evaluate("window.rectangles"), range(1, 20_000))
