import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "host/author/sdk/"] },
  js.configs.recommended,
  { ignores: ["host/server/console/"], languageOptions: { globals: globals.node } },
  { files: ["host/server/console/*.js"], languageOptions: { globals: globals.browser } },
];
