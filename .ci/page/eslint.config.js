import js from "@eslint/js";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  {
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      // The files share one scope, which tsc checks as a whole.
      "no-undef": "off",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Users' text must stay text.",
        })),
      ],
    },
  },
  {
    files: [".ci/**/*.js"],
    languageOptions: {
      globals: Object.fromEntries(
        [
          "console", "document", "getComputedStyle", "getSelection", "performance", "process",
          "requestAnimationFrame", "setTimeout", "window", "Event", "URLSearchParams",
        ].map((name) => [name, "readonly"]),
      ),
    },
  },
];
