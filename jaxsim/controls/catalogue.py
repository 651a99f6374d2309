"""JSBSim's built-in properties that are read-only, write-only, Boolean or integer."""

import re
from collections.abc import Iterator


def expand(patterns: str) -> Iterator[str]:
    """Yield the names in a text, expanding ``{a,b}`` as a shell does."""
    for pattern in patterns.split():
        if found := re.search(r"\{([^{}]*)}", pattern):
            for choice in found[1].split(","):
                yield from expand(pattern[: found.start()] + choice + pattern[found.end() :])
        else:
            yield pattern


READ_ONLY = """
    accelerations/{a-pilot-{x,y,z}-ft_sec2,n-pilot-{x,y,z}-norm,N{x,y,z},gravity-ft_sec2}
    accelerations/{{p,q,r}{,i}dot-rad_sec2,{u,v,w}{,i}dot-ft_sec2}
    aero/{{alpha,beta,mag-beta}-{rad,deg},{alpha,beta}dot-{rad,deg}_sec,Re,qbar{,UW,UV}-psf}
    aero/{h_b-{cg,mac}-ft,cl-squared,{bi,ci}2vel,alpha-wing-rad,stall-hyst-norm}
    atmosphere/{T{,-sl}-R,rho{,-sl}-slugs_ft3,P-psf,a{,-sl}-fps,theta,sigma,delta,a-ratio}
    atmosphere/{{density,pressure}-altitude,saturated-vapor-pressure-psf,{p,q,r}-turb-rad_sec}
    atmosphere/total-wind-{north,east,down}-fps
    attitude/{{phi,theta,psi}-{rad,deg},{roll,pitch,heading-true}-rad}
    flight-path/{gamma-{rad,deg},psi-gt-rad}
    forces/{load-factor,lod-norm,f{w,s}{x,y,z}-aero-lbs}
    forces/fb{x,y,z}-{aero,external,weight,total,gear}-lbs
    gear/{num-units,wow} ic/{vw-{bx,by,bz,north,east,down}-fps,geod-alt-ft}
    inertia/{mass-slugs,{,empty-}weight-lbs,cg-{x,y,z}-in,i{xx,yy,zz,xy,xz,yz}-slugs_ft2}
    inertial/sea-level-radius_ft
    metrics/{terrain-radius,{bw,cbarw,lh,lv}-ft,iw-{rad,deg},S{h,v}-sqft,{lh,lv,vbarh,vbarv}-norm}
    metrics/{eyepoint,visualrefpoint}-{x,y,z}-in
    moments/{{l,m,n}-{aero,external,total,gear},{roll,pitch,yaw}-{stab,wind}-aero}-lbsft
    position/{lat-geod-{rad,deg},geod-alt-{ft,km},radius-to-vehicle-ft,{eci,ecef}-{x,y,z}-ft}
    position/{epa-rad,distance-from-start-{lon,lat,mag}-mt,from-start-neu-{n,e,u}-ft}
    position/vrp-{gc-latitude_deg,longitude_deg,radius-ft}
    propulsion/{tat-{r,c},pt-lbs_sqft} simulation/{channel-dt,disperse,sim-time-sec,dt}
    systems/stall-warn-norm
    velocities/{h-dot,v-{north,east,down},{u,v,w}{,-aero},{eci,ecef}-{x,y,z},vt,vg}-fps
    velocities/{{eci,ned}-velocity-mag-fps,{vc,ve,vtrue}-{fps,kts},mach{,U}}
    velocities/{{p,q,r}{,i,-aero},{phi,theta,psi}dot}-rad_sec
"""
# These exist with a <propulsion>, and for each of its engines and tanks.
PROPULSION_READ_ONLY = "forces/fb{x,y,z}-prop-lbs moments/{l,m,n}-prop-lbsft"
ENGINE_READ_ONLY = "thrust-lbs fuel-flow-rate-{pps,gph} fuel-used-lbs {x,y,z}-reference-position"
TANK_READ_ONLY = "pct-full density-lbs_per_gal local-i{xx,yy,zz}-slug_ft2"

WRITE_ONLY = """
    atmosphere/cosine-gust/{{startup,steady,end}-duration-sec,magnitude-ft_sec,frame,start}
    atmosphere/cosine-gust/{X,Y,Z}-velocity-ft_sec atmosphere/updownburst/number-of-cells
    inertia/print-mass-properties
    simulation/{write-state-file,force-output,do_simple_trim,do_linearization,reset}
"""
PROPULSION_WRITE_ONLY = "propulsion/{magneto_cmd,fuel_freeze,set-running}"

FLAGS = "simulation/{terminate,pause,gravitational-torque} forces/hold-down ground/solid"
PROPULSION_FLAGS = "propulsion/{refuel,fuel_dump}"
PROPULSION_INTEGER_FLAGS = "propulsion/{starter_cmd,cutoff_cmd}"  # 0.5 is truncated, so it is off
INTEGERS = """
    simulation/{gravity-model,randomseed,trim-completed}
    simulation/integrator/{rate,position}/{rotational,translational}
    atmosphere/{turb-type,randomseed,turbulence/milspec/severity}
"""
# The airframe computes these in every frame, but JSBSim lets a file write to them in between. Some
# are states, which carry on from the written value; the others hold it until they are computed.
RECOMPUTED = """
    aero/qbar-area atmosphere/turb-{north,east,down}-fps {gear,contact}/unit/AGL-ft
    propulsion/total-{fuel,oxidizer}-lbs
    propulsion/engine/{n1,n2,itt-c,engtemp-c,ielu_intervent,combustion_efficiency,isp,set-running}
    propulsion/engine/{power-hp,boostloss-hp,map-pa,map-inhg,current-amperes,{y,z}-position}
    propulsion/engine/{advance-ratio,prop-induced-velocity_fps,propeller-power-ftlbps}
"""
