// The host supplies the contract's interfaces, so a bundle leaves them as imports.
export default { external: [/^agent-host:/] };
