"""Google's Gemini API, and the generateContent and Interactions protocols."""
