// Prints as JSON what one of Node's loaders reads from the `.env` in the current folder.
const fs = require("fs");
const parsed = () => require("dotenv").parse(fs.readFileSync(".env"));
const expanded = (name) => require(name).expand({ parsed: parsed(), processEnv: {} }).parsed;

const loaders = {
  dotenv: parsed,
  "dotenv-expand": () => expanded("dotenv-expand"),
  "dotenv-expand-12": () => expanded("dotenv-expand-12"),
  next: () => require("@next/env").loadEnvConfig(".", true).combinedEnv,
  vite: async () => (await import(require.resolve("vite"))).loadEnv("development", ".", "V"),
};
Promise.resolve(loaders[process.argv[2]]()).then((vars) => console.log(JSON.stringify(vars)));
