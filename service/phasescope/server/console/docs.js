// With no validator, which is a service on the internet.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#schema", validatorUrl: null });
