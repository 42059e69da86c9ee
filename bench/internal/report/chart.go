package report

import (
	"fmt"
	"html"
	"strings"
)

// A Panel is one bar chart, on a linear scale of its own.
type Panel struct {
	Title string
	Bars  []Bar
}

// A Bar shows a figure's median.
type Bar struct {
	Figure
	Highlight bool
}

// Chart draws the panels one below another, in SVG.
func Chart(panels []Panel) string {
	const width, labelWidth, barWidth, line = 760, 270, 400, 24
	var body strings.Builder
	y := 0
	for _, panel := range panels {
		y += line * 3 / 2
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(panel.Title))
		longest := 0.0
		for _, bar := range panel.Bars {
			if len(bar.Runs) > 0 {
				longest = max(longest, bar.Runs.Median())
			}
		}
		for _, bar := range panel.Bars {
			y += line
			length, value, fill := 0.0, "failed", "#9aa5b1"
			if len(bar.Runs) > 0 && longest > 0 {
				length, value = barWidth*max(bar.Runs.Median(), 0)/longest, Number(bar.Runs.Median())
			}
			if bar.Highlight {
				fill = "#0b6fb8"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y, html.EscapeString(bar.Name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, labelWidth, y-13, length, fill)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", labelWidth+length+6, y, value)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2933">
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
%[3]s</svg>
`, width, y+line, body.String())
}
