// What only a build supplies: the contract's imports, and the author's module.
declare module "agent-host:*";
declare module "*/plugin.js";
