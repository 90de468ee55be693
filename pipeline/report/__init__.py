"""Self-contained HTML reports on phone models, word recognizers and studies, and the plots in them."""
